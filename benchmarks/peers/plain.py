"""The short scripts that a researcher would write without anamode: python plain.py JOB OUT IN...

Each imports only what it needs. None checks its input as anamode does, and few align the meshes.
"""

import json
import sys
from pathlib import Path

import numpy as np


def read(path):
    if Path(path).suffix in (".vtk", ".vtp"):  # meshio can't read POLYDATA
        from vtkmodules.util.numpy_support import vtk_to_numpy

        if path.endswith(".vtk"):
            from vtkmodules.vtkIOLegacy import vtkPolyDataReader as Reader
        else:
            from vtkmodules.vtkIOXML import vtkXMLPolyDataReader as Reader
        reader = Reader()
        reader.SetFileName(path)
        reader.Update()
        data = reader.GetOutput()
        faces = vtk_to_numpy(data.GetPolys().GetConnectivityArray()).reshape(-1, 3)
        return vtk_to_numpy(data.GetPoints().GetData()), faces
    import meshio

    mesh = meshio.read(path)
    return mesh.points, mesh.cells_dict["triangle"]


def matrix(paths):
    if paths[0].endswith(".tps"):
        text = Path(paths[0]).read_text().replace("LM3=", "LM=").split("LM=")[1:]
        return np.array([[w for w in each.split()[1:] if "=" not in w] for each in text], float)
    return np.array([read(path)[0].ravel() for path in paths], float)


def write(path, points, faces, **arrays):
    import meshio

    meshio.write_points_cells(path, points, [("triangle", faces)], **arrays)


def fit_pca(out, *paths):
    from sklearn.decomposition import PCA

    fit = PCA(5, random_state=0).fit(matrix(paths))
    np.savez(out, modes=fit.components_, explained=fit.explained_variance_ratio_)


def fit_pfa(out, *paths):
    from sklearn.decomposition import FactorAnalysis

    fit = FactorAnalysis(5, rotation="varimax").fit(matrix(paths))
    np.savez(out, modes=fit.components_, log_likelihood=fit.loglike_[-1] / len(paths))


def fit_local(out, *paths):
    from sklearn.decomposition import SparsePCA

    shapes = procrustes(matrix(paths).reshape(len(paths), -1, 3))
    fit = SparsePCA(20, alpha=2, method="cd", max_iter=30, random_state=0)
    np.savez(out, modes=fit.fit(shapes.reshape(len(paths), -1)).components_)


def mode_field(out, model):
    model = np.load(model)
    write(out, model["mean"], model["faces"], point_data={"vectors": 6 * model["modes"][1]})


def ward(vectors, faces):
    from scipy.sparse import coo_array
    from sklearn.cluster import AgglomerativeClustering

    sides = np.sort(faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2), axis=1)
    pairs = (np.lexsort(sides.T) // 3).reshape(-1, 2)  # a closed surface has two at each edge
    graph = coo_array((np.ones(len(pairs)), pairs.T), shape=(len(faces),) * 2)
    means = vectors[faces].mean(axis=1)
    units = means / np.linalg.norm(means, axis=1, keepdims=True)
    return AgglomerativeClustering(30, connectivity=graph).fit_predict(units) + 1


def cluster_modes(out, field):
    field = dict(np.load(field))
    np.savez(out, **field | {"labels": ward(field["vectors"], field["faces"])})


def compare_modes(out, *models):
    from matplotlib.figure import Figure
    from scipy.stats import ortho_group

    figure = Figure(figsize=(12, 10))
    for column, model in zip(figure.subplots(5, len(models)).T, map(np.load, models), strict=True):
        (x, y, z), faces = model["mean"].T, model["faces"]
        order = np.argsort(z[faces].sum(axis=1))
        for axes, mode in zip(column, model["modes"], strict=False):
            axes.tripcolor(x, y, faces[order], facecolors=ward(mode, faces)[order], cmap="tab20")
        for turn in ortho_group.rvs(5, size=8, random_state=0):  # the level of chance
            print([ward(mode, faces).max() for mode in np.tensordot(turn, model["modes"][:5], 1)])
    figure.savefig(out, dpi=150)


def project(out, model, *paths):
    from scipy.linalg import orthogonal_procrustes

    model, rows = dict(np.load(model)), []
    mean = model["mean"] - model["mean"].mean(axis=0)
    for path in paths:
        shape = read(path)[0].astype(float)
        shape -= shape.mean(axis=0)
        rows.append((shape @ orthogonal_procrustes(shape, mean)[0] - mean).ravel())
    modes = model["modes"].reshape(len(model["modes"]), -1)
    np.savetxt(out, np.linalg.lstsq(modes.T, np.transpose(rows))[0].T, delimiter=",")


def synthesize(out, model):
    model = dict(np.load(model))
    Path(out).mkdir(exist_ok=True)
    for index, row in enumerate(np.random.default_rng(0).normal(size=(100, len(model["modes"])))):
        write(
            f"{out}/{index}.vtk",
            model["mean"] + np.tensordot(row, model["modes"], 1),
            model["faces"],
        )


def evaluate(out, *paths):
    from matplotlib.figure import Figure
    from sklearn.decomposition import PCA
    from sklearn.metrics import pairwise_distances

    rows, errors = matrix(paths), []
    for index, row in enumerate(rows):
        fit = PCA(len(rows) - 2).fit(np.delete(rows, index, axis=0))
        errors.append(np.sum((row - fit.mean_) ** 2) - np.cumsum(fit.transform([row]) ** 2))
    fit = PCA().fit(rows)
    known = fit.transform(rows)
    draws = np.random.default_rng(0).normal(size=(1000, len(rows))) * known.std(axis=0)
    nearest = [
        pairwise_distances(draws * (np.arange(len(rows)) < k), known).min(axis=1).mean()
        for k in range(1, len(rows) - 1)
    ]
    curves = [fit.explained_variance_ratio_.cumsum()[:-2], np.sqrt(errors).mean(axis=0), nearest]
    np.savetxt(out, np.transpose(curves), delimiter=",")
    figure = Figure(figsize=(9, 3))
    for axes, curve in zip(figure.subplots(1, 3), curves, strict=True):
        axes.plot(curve)
    figure.savefig(f"{out}.png", dpi=200)


def compare_groups(out, *paths):
    from sklearn.decomposition import PCA
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.model_selection import cross_val_score
    from sklearn.pipeline import make_pipeline

    rows, second = matrix(paths), np.arange(len(paths)) % 2 == 1
    centred = (rows - rows.mean(axis=0)).reshape(len(rows), -1, 3)
    inverse = np.linalg.inv(np.einsum("nvi,nvj->vij", centred, centred))

    def statistic(members):
        mean = np.tensordot(members, centred, 1)
        return np.einsum("vi,vij,vj->v", mean, inverse, mean)

    random = np.random.default_rng(0)
    greatest = np.array([statistic(random.permutation(second)).max() for _ in range(1999)])
    lda = make_pipeline(PCA(5), LinearDiscriminantAnalysis())
    print(cross_val_score(lda, rows, second).mean())
    np.savetxt(out, (greatest[:, None] >= statistic(second)).mean(axis=0))


def regress(out, *paths):
    """Two terms, with the residuals of the reduced model permuted for F and its map."""
    permutation_loop(out, matrix(paths), 2 if paths[0].endswith(".tps") else 3)


def permutation_loop(out, rows, axes=3):
    index = np.arange(len(rows))
    design = np.column_stack([index * 0 + 1, index * 7 % 31, index % 2])
    random, maps = np.random.default_rng(0), []
    for size in (2, 3):
        reduced, fuller, whole = (np.linalg.qr(design[:, :n])[0] for n in (size - 1, size, 3))
        residuals = rows - reduced @ (reduced.T @ rows)
        total, overall, greatest = np.sum(residuals**2, axis=0), [], []
        for order in [index, *(random.permutation(index) for _ in range(1999))]:
            effect = (fuller[order, -1] @ residuals) ** 2
            error = total - np.sum((whole[order].T @ residuals) ** 2, axis=0)
            local = effect.reshape(-1, axes).sum(axis=1) / error.reshape(-1, axes).sum(axis=1)
            if not overall:
                observed = local
            overall.append(effect.sum() / error.sum())
            greatest.append(local.max())
        print(np.mean(np.array(overall) >= overall[0]))
        maps.append((np.array(greatest)[:, None] >= observed).mean(axis=0))
    np.savetxt(out, np.transpose(maps))


def procrustes(shapes):
    from scipy.linalg import orthogonal_procrustes

    shapes = shapes - shapes.mean(axis=1, keepdims=True)
    mean = shapes[0]
    for _ in range(3):
        shapes = np.array([shape @ orthogonal_procrustes(shape, mean)[0] for shape in shapes])
        mean = shapes.mean(axis=0)
    return shapes


def align(out, *paths):
    rows = matrix(paths)
    shapes = procrustes(rows.reshape(len(rows), -1, 3))
    faces = None if paths[0].endswith(".tps") else read(paths[0])[1]
    Path(out).mkdir(exist_ok=True)
    for index, shape in enumerate(shapes):
        if faces is None:
            points = [{"label": str(n), "position": p} for n, p in enumerate(shape.tolist(), 1)]
            markups = {"markups": [{"type": "Fiducial", "controlPoints": points}]}
            Path(f"{out}/{index}.mrk.json").write_text(json.dumps(markups))
        else:
            write(f"{out}/{index}.vtk", shape, faces)
    np.savetxt(f"{out}/coordinates.csv", shapes.reshape(len(rows), -1), "%.10g", ",")


def show(out, model):
    """Three modes at ±3 SD, each from two sides."""
    from matplotlib.figure import Figure

    model, figure = dict(np.load(model)), Figure(figsize=(7, 10))
    panels = iter(figure.subplots(6, 2, subplot_kw={"projection": "3d"}).ravel())
    for mode in model["modes"][:3]:
        for sd, azimuth in ((-3, 0), (-3, 90), (3, 0), (3, 90)):
            axes = next(panels)
            axes.plot_trisurf(*(model["mean"] + sd * mode).T, triangles=model["faces"])
            axes.view_init(azim=azimuth)
            axes.set_axis_off()
    figure.savefig(out, dpi=300)


def tao(_, *paths):
    import SimpleITK

    overlap = SimpleITK.LabelOverlapMeasuresImageFilter()
    scores = []
    for pair in zip(paths[::2], paths[1::2], strict=True):
        overlap.Execute(*map(SimpleITK.ReadImage, pair))
        scores.append(overlap.GetDiceCoefficient())
    print(np.mean(scores))


def info(_, path):
    import nibabel

    data = nibabel.load(path).get_fdata()
    print(data.shape, data.min(), data.max(), np.count_nonzero(data))


def phantom_brain(out, fractions):
    import nibabel
    from scipy.ndimage import zoom

    image, random = nibabel.load(fractions), np.random.default_rng(0)
    shares = image.get_fdata() / 8
    mask = shares.sum(axis=3) > 0.5
    volumes = {
        "mask": mask.astype("u1"),
        "truth": (mask * (shares.argmax(axis=3) + 1)).astype("u1"),
    }
    volumes |= {f"pve_{k}": shares[..., k].astype("f4") for k in range(3)}
    for name, levels in (("t1", (250, 650, 900)), ("t2", (900, 450, 330))):
        field = 1 + 0.05 * zoom(random.normal(size=(3, 3, 3)), np.divide(mask.shape, 3), order=1)
        noise = random.normal(0, 27, (2, *mask.shape))
        volumes[name] = (np.hypot(shares @ levels * field + noise[0], noise[1]) * mask).astype("i2")
        volumes[f"{name}_bias"] = (field * mask).astype("f4")
    Path(out).mkdir(exist_ok=True)
    for name, data in volumes.items():
        nibabel.save(nibabel.Nifti1Image(data, image.affine), f"{out}/{name}.nii.gz")


def phantom_femurs(out):
    import vtk
    from scipy.spatial.transform import Rotation
    from vtk.util.numpy_support import vtk_to_numpy

    bone, grid, contour = vtk.vtkImplicitBoolean(), vtk.vtkSampleFunction(), vtk.vtkFlyingEdges3D()
    balls = [(46, 12, 405, 24), (25, -12, 22, 20), (-24, -9, 24, 18)]
    for *centre, radius in balls + [(0, 0, z, 16) for z in range(40, 400, 12)]:
        bone.AddFunction(vtk.vtkSphere(center=centre, radius=radius))
    grid.SetImplicitFunction(bone)
    grid.SetModelBounds(-55, 85, -45, 50, -10, 440)
    grid.SetSampleDimensions(32, 22, 100)
    contour.SetValue(0, 0)
    surface = (grid >> contour)()
    points = vtk_to_numpy(surface.GetPoints().GetData())
    faces = vtk_to_numpy(surface.GetPolys().GetConnectivityArray()).reshape(-1, 3)
    random = np.random.default_rng(0)
    bumps = np.exp(-np.sum((points - random.choice(points, 5)[:, None]) ** 2, axis=2) / 50**2)
    modes = bumps[:, :, None] * random.normal(0, 3, (5, 1, 3))
    Path(out).mkdir(exist_ok=True)
    for index, row in enumerate(random.normal(size=(24, 5))):
        shape = points + np.tensordot(row, modes, 1) + random.normal(0, 0.1, points.shape)
        write(f"{out}/{index}.vtk", Rotation.random(random_state=random).apply(shape), faces)
    np.savez(f"{out}/truth.npz", mean=points, modes=modes)


if __name__ == "__main__":
    globals()[sys.argv[1].replace("-", "_")](*sys.argv[2:])
