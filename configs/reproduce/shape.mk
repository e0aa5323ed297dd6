# The shape paper's study: PCA against PFA, with each of them rotated and unrotated as controls,
# and with the coherent rotation and local modes. Each spread is set beside that of random rotations.
# Each population gets $(OUT)/NAME/study/report.html.
ANAMODE ?= anamode
OUT ?= results/reproduce-shape
DATA ?=
RESAMPLES ?= 50
PHANTOM ?= --subjects 30
POPULATIONS ?= $(if $(DATA),femur spharm,phantom)

CONFIG := $(dir $(lastword $(MAKEFILE_LIST)))../shape-paper.toml
RUN := $(ANAMODE) --config $(CONFIG)

MODELS := pca pfa pca-varimax pfa-unrotated pfa-coherent local
FIT_pca := fit-pca
FIT_pfa := fit-pfa
FIT_pca-varimax := fit-pca --rotation varimax
FIT_pfa-unrotated := fit-pfa --rotation none
FIT_pfa-coherent := fit-pfa --rotation coherent
FIT_local := fit-local

.PHONY: all
.DELETE_ON_ERROR:

all: $(POPULATIONS:%=$(OUT)/%/study/report.html)
	@printf 'Open %s\n' $^

$(OUT)/phantom/meshes.txt:
	$(ANAMODE) phantom femurs $(PHANTOM) -o $(@D)/meshes --quiet
	ls $(@D)/meshes/*.vtk > $@

$(OUT)/%/meshes.txt:
	mkdir -p $(@D)
	ls -d "$(DATA)/shapes/$*"/* > $@

define population
$(MODELS:%=$(OUT)/$1/%.npz): $(OUT)/$1/%.npz: $(OUT)/$1/meshes.txt $(CONFIG)
	$(RUN) $$(FIT_$$*) @$$< -o $$@ --quiet

$(OUT)/$1/study/report.html: $(MODELS:%=$(OUT)/$1/%.npz)
	$(RUN) compare-modes $$^ -o $$(@D) --subjects $(OUT)/$1/meshes.txt --resamples $(RESAMPLES)
endef
$(foreach name,$(POPULATIONS),$(eval $(call population,$(name))))
