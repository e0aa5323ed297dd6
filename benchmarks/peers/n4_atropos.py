"""N4 bias correction, then Atropos: python n4_atropos.py IMAGE MASK OUT [LEVELS]

N4 has its default 4 levels unless told otherwise. With 2 its field is stiff, which suits most scans
better and is quicker.
"""

import sys

import ants

image_path, mask_path, output_path, *rest = sys.argv[1:]
levels = int(rest[0]) if rest else 4
image = ants.image_read(image_path)
mask = image.new_image_like((ants.image_read(mask_path).numpy() > 0).astype("float32"))

convergence = {"iters": [50] * levels, "tol": 1e-7}
corrected = ants.n4_bias_field_correction(image, mask, convergence=convergence)
result = ants.atropos(corrected, mask, i="Kmeans[3]", m="[0.2,1x1x1]", c="[5,0]")
ants.image_write(result["segmentation"].clone("unsigned char"), output_path)
