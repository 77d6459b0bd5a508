# `make python` puts the whole package in build/python, with its own copy of the library and helpers.

PYTHON ?= /usr/bin/python3
PYTHON_INCLUDE ?= $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')
PACKAGE := $(BUILD)/python/weir
PYTHON_FILES := $(wildcard src/python/weir/*.py src/python/weir/*.pyi) src/python/weir/py.typed

.PHONY: python
python: $(PYTHON_FILES:src/python/weir/%=$(PACKAGE)/%) $(PACKAGE)/_core.abi3.so \
        $(addprefix $(PACKAGE)/lib/,$(SONAME) weir/weir-keeper weir/weir-worker \
                                    $(if $(CLUSTER),weir/weir-gateway))

$(BUILD)/obj/src/python/core.o: COMPILE += -isystem '$(PYTHON_INCLUDE)'

$(PACKAGE)/_core.abi3.so: $(BUILD)/obj/src/python/core.o $(INTERNAL) $(LIB)/libweir.so
	$(call program,lib,-shared)

$(PACKAGE)/lib/%: $(LIB)/%
	install -D $< $@

$(PACKAGE)/%: src/python/weir/%
	install -D -m 644 $< $@
