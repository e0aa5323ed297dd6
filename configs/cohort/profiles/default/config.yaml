# Snakemake reads this by itself: one bad scan costs no other, and a killed job is done again.
keep-going: true
rerun-incomplete: true
