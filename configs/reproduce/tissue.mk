# Sections 3.2 to 3.4 of "A Comparison of Two Random-Sampling Approaches to Spectral Clustering in
# Tissue Classification". See docs/reproduce.md.
#
#   make -f configs/reproduce/tissue.mk [-j N] [DATA=folder] [OUT=folder]

HERE := $(dir $(lastword $(MAKEFILE_LIST)))
ANAMODE ?= anamode
PYTHON ?= python3
OUT ?= results/reproduce-tissue
DATA ?=
SETTINGS ?= $(HERE)../tissue-paper.toml

# These set the size of the study. Widths are in intensity units; simulated scans reach 4500.
ifeq ($(DATA),)
VOXEL_SIZE ?= 2
SUBJECTS ?= $(foreach seed,1 2 3,phantom$(seed)-$(VOXEL_SIZE)mm)
SEEDS ?= 0 1 2
else
SUBJECTS ?= $(sort $(patsubst %_eighths.nii.gz,%,$(notdir $(wildcard $(DATA)/brains/anatomy/*_eighths.nii.gz))))
# Ten people, each one's first scan.
TRACED := $(DATA)/brains/traced
REAL ?= $(wordlist 1,10,$(shell awk -F, 'NR > 1 && !seen[$$2]++ {print $$1}' $(wildcard $(TRACED)/subjects.csv) /dev/null))
SEEDS ?= 0 1 2 3 4
endif
WIDTHS ?= 125 250 500 1000 2000 3000 4500 9000
SAMPLES ?= 20 30 40
FRACTIONS ?= 1 2 3
LAPLACIANS ?= normalised unnormalised
CHANNELS ?= t1 t1+t2

ifeq ($(SUBJECTS),)
$(error $(DATA)/brains/anatomy has no *_eighths.nii.gz files)
endif

# The widths of the T1 and the T2. These are the paper's choices, with those of stochastic sampling
# for the full graph. Its own Laplacian fails at them, so that gets the best of our sweep instead.
CHOSEN.normalised.ss := 1000 1000
CHOSEN.normalised.nystrom := 3000 4500
CHOSEN.normalised.exact := $(CHOSEN.normalised.ss)
$(foreach method,ss nystrom exact,$(eval CHOSEN.unnormalised.$(method) := 250 1000))
M := 40
SAMPLERS := ss nystrom
METHODS := $(SAMPLERS) exact
FIRST := $(firstword $(SUBJECTS))

# A run is named SUBJECT_CHANNELS_METHOD_LAPLACIAN_WIDTH_mSAMPLES_sSEED. Its width is pP1, pP1+P2
# or qFRACTION. `each` sets `channels`, `method` and `laplacian` for one of the experiments below,
# and $(call runs,SUBJECTS,WIDTHS,SAMPLES,SEEDS) then names every combination.
each = $(foreach channels,$(CHANNELS),$(foreach method,$1,$(foreach laplacian,$(LAPLACIANS),$($2))))
runs = $(foreach subject,$1,$(foreach p,$2,$(foreach m,$3,$(foreach seed,$4,\
  $(OUT)/runs/$(subject)_$(channels)_$(method)_$(laplacian)_$(p)_m$(m)_s$(seed).json))))
two = $(findstring +,$(channels))
# With two channels the paper keeps the T1's width, and varies the T2's.
widths = $(addprefix p$(if $(two),$(word 1,$(CHOSEN.$(laplacian).$(method)))+),$1)
chosen = $(call widths,$(word $(if $(two),2,1),$(CHOSEN.$(laplacian).$(method))))

by_width = $(call runs,$(FIRST),$(call widths,$(WIDTHS)),$(M),0)
by_seed = $(call runs,$(FIRST),$(chosen),$(if $(filter exact,$(method)),$(M),$(SAMPLES)),$(SEEDS))
by_subject = $(call runs,$(SUBJECTS),$(chosen),$(M),0)
by_fraction = $(call runs,$(SUBJECTS) $(if $(two),,$(REAL)),$(addprefix q,$(FRACTIONS)),$(M),0)

# An agreement is named GROUP_CHANNELS_LAPLACIAN_PAIRS, where GROUP is simulated or real, and PAIRS
# is METHOD-qA-METHOD-qB, or several of those between plus signs.
space := $(subst ,, )
later = $(if $2,$(if $(filter $1,$(firstword $2)),$(wordlist 2,99,$2),$(call later,$1,$(wordlist 2,99,$2))))
within = $(subst $(space),+,$(strip $(foreach a,$(FRACTIONS),\
  $(foreach b,$(call later,$a,$(FRACTIONS)),$1-q$a-$1-q$b))))
PAIRS := $(foreach method,$(METHODS),$(call within,$(method))) \
  $(foreach a,$(FRACTIONS),$(foreach b,$(FRACTIONS),ss-q$a-nystrom-q$b)) \
  $(foreach method,$(SAMPLERS),$(subst $(space),+,$(foreach q,$(FRACTIONS),$(method)-q$q-exact-q$q)))
# A real scan comes with two label maps, which stand in a pair as NAME-stored.
STORED := truth fast
STORED_PAIRS := fast-stored-truth-stored $(foreach method,$(METHODS),$(foreach q,$(FRACTIONS),\
  $(STORED:%=$(method)-q$q-%-stored)))
agreements = $(foreach group,$1,$(foreach laplacian,$(LAPLACIANS),\
  $(foreach pairs,$2,$(OUT)/agreements/$(group)_$(laplacian)_$(pairs).json)))
AGREEMENTS := $(call agreements,$(CHANNELS:%=simulated_%),$(PAIRS)) \
  $(if $(REAL),$(call agreements,$(addprefix real_,$(filter t1,$(CHANNELS))),$(PAIRS) $(STORED_PAIRS)))

FIGURES := widths repeats subjects slices
TABLES := agreement times
widths.from := $(call each,$(METHODS),by_width)
repeats.from := $(call each,$(METHODS),by_seed)
subjects.from := $(call each,$(METHODS),by_subject)
slices.from := $(call each,$(SAMPLERS),by_fraction)
agreement.from := $(AGREEMENTS)
times.from := $(subjects.from)

SHELL := bash
MAKEFLAGS += --no-builtin-rules
.DELETE_ON_ERROR:
.SECONDEXPANSION:
.PHONY: all
all: $(FIGURES:%=$(OUT)/%.png) $(addprefix $(OUT)/,$(addsuffix .csv,$(FIGURES) $(TABLES)))

# The plan is written again when a variable changes, so that the tables and figures follow.
PLAN := $(strip $(SUBJECTS) $(REAL) / $(WIDTHS) / $(SAMPLES) / $(SEEDS) / $(FRACTIONS) / $(LAPLACIANS) / $(CHANNELS))
ifneq ($(PLAN),$(shell cat $(OUT)/plan.txt 2>/dev/null))
.PHONY: $(OUT)/plan.txt
endif
$(OUT)/plan.txt:
	@mkdir -p $(@D) && echo '$(PLAN)' > $@

REPORT := $(HERE)tissue_report.py
$(TABLES:%=$(OUT)/%.csv): $(OUT)/%.csv: $$($$*.from) $(REPORT) $(OUT)/plan.txt
	@echo $@; $(PYTHON) $(REPORT) $* $(OUT) $(notdir $($*.from))
$(OUT)/%.png $(OUT)/%.csv: $$($$*.from) $(REPORT) $(OUT)/plan.txt
	@echo $(OUT)/$*.png; $(PYTHON) $(REPORT) $* $(OUT) $(notdir $($*.from))

# As in the paper: 2% Rician noise, no field, and intensities from 0 to 4500.
SIMULATE = $(ANAMODE) phantom brain --quiet --noise 2 --field 0 --levels 4500 -o $(@D)
$(OUT)/scans/phantom%mm/t1.nii.gz:
	$(SIMULATE) --seed $(word 1,$(subst -, ,$*)) --voxel-size $(word 2,$(subst -, ,$*))
$(REAL:%=$(OUT)/scans/%/t1.nii.gz): $(OUT)/scans/%/t1.nii.gz: $(foreach name,t1 $(STORED),$(TRACED)/%_$(name).nii.gz)
	mkdir -p $(@D) && for name in $(STORED) t1; do cat $(TRACED)/$*_$$name.nii.gz > $(@D)/$$name.nii.gz; done
$(OUT)/scans/%/t1.nii.gz: $(DATA)/brains/anatomy/%_eighths.nii.gz
	$(SIMULATE) --fractions $< --seed $$(cksum <<< $* | cut -d ' ' -f 1)
scans: $(foreach subject,$(SUBJECTS) $(REAL),$(OUT)/scans/$(subject)/t1.nii.gz)
.PHONY: scans

# A run's record holds its CPU time and its overlap with the truth. A classification that anamode
# refuses is a result, with its reason in the log; any other error stops make.
part = $(word $1,$(subst _, ,$*))
scan = $(OUT)/scans/$(call part,1)
mask = $(scan)/$(if $(filter $(REAL),$(call part,1)),truth,mask).nii.gz
width = $(subst +,$(comma),$(patsubst p%,--width %,$(patsubst q%,--width-fraction %,$(call part,5))))
comma := ,
RUNS := $(sort $(widths.from) $(repeats.from) $(subjects.from) $(call each,$(METHODS),by_fraction))
$(RUNS): $(OUT)/runs/%.json: $$(scan)/t1.nii.gz $(SETTINGS)
	@mkdir -p $(@D) && rm -f $(@:.json=.nii.gz) && echo $*
	@TIMEFORMAT='[%U, %S]' LC_NUMERIC=C; \
	if seconds=$$( { time $(ANAMODE) --config $(SETTINGS) spectral-$(call part,3) \
	    $(patsubst %,$(scan)/%.nii.gz,$(subst +, ,$(call part,2))) \
	    --mask $(mask) --laplacian $(call part,4) $(width) \
	    $(if $(filter exact,$(call part,3)),,$(patsubst m%,--samples %,$(call part,6))) \
	    $(patsubst s%,--seed %,$(call part,7)) --threads 1 -o $(@:.json=.nii.gz) \
	    > $(@:.json=.log) 2>&1; } 2>&1 ); then \
	  tao=$$($(ANAMODE) tao $(@:.json=.nii.gz) $(scan)/truth.nii.gz) || exit; \
	  echo "{\"failed\": false, \"tao\": $$tao, \"cpu\": $$seconds}" > $@; \
	elif grep -q 'classification failed' $(@:.json=.log); then \
	  echo "{\"failed\": true, \"tao\": null, \"cpu\": $$seconds}" > $@; \
	else cat $(@:.json=.log) >&2; exit 1; fi

# An agreement pools, over the subjects, the pairs in which both runs gave labels.
member = $(if $(filter stored,$(word 2,$2)),$(OUT)/scans/$1/$(word 1,$2),\
  $(OUT)/runs/$1_$(call part,2)_$(word 1,$2)_$(call part,3)_$(word 2,$2)_m$(M)_s0)
members = $(foreach subject,$(if $(filter real,$(call part,1)),$(REAL),$(SUBJECTS)),\
  $(foreach pair,$(subst +, ,$(call part,4)),$(call member,$(subject),$(subst -, ,$(pair))) \
    $(call member,$(subject),$(wordlist 3,4,$(subst -, ,$(pair))))))
needs = $(patsubst %,%.json,$(filter $(OUT)/runs/%,$(members))) \
  $(patsubst %,%t1.nii.gz,$(dir $(filter $(OUT)/scans/%,$(members))))
$(AGREEMENTS): $(OUT)/agreements/%.json: $$(needs) $(OUT)/plan.txt
	@mkdir -p $(@D) && echo $*
	@set -- $(addsuffix .nii.gz,$(members)); tried=$$(($$# / 2)); pairs=(); \
	while (($$#)); do [[ -e $$1 && -e $$2 ]] && pairs+=("$$1" "$$2"); shift 2; done; \
	tao=null; ((! $${#pairs[@]})) || tao=$$($(ANAMODE) tao "$${pairs[@]}") || exit; \
	echo "{\"tao\": $$tao, \"pairs\": $$(($${#pairs[@]} / 2)), \"tried\": $$tried}" > $@
