# The harness behind `weir perf`, and `make bench`, which adds the peers.

.PHONY: bench bench-queues deps-bench

HARNESS := $(call objects,perf/*.c,perf/main.c perf/tasks.c $(if $(CLUSTER),,perf/cluster.c perf/nats.c))

$(LIB)/weir/weir-perf: $(call objects,perf/main.c) $(HARNESS) $(INTERNAL) $(LIB)/libweir.so
	$(call program,..,-ljansson -luring -lm $(if $(CLUSTER),-lnats) $(JEMALLOC))

$(LIB)/weir/perf-tasks.so: $(call objects,perf/tasks.c) $(INTERNAL) $(LIB)/libweir.so
	$(call program,..,-shared)

$(BUILD)/bench/contender: $(call objects,perf/peers/*.c) $(HARNESS) $(INTERNAL) $(LIB)/libweir.so
	$(call program,../lib,-ljansson -luring -lm -lnats -lzmq -lgearman $(JEMALLOC))

deps-bench: deps
	@$(call install_packages,libzmq3-dev libgearman-dev gearman-job-server iproute2 task-spooler)

# In namespaces of its own: no peer sees a network, and none outlives the run. Ray and Dask take part
# if PEER_PYTHON has them.
bench: all python $(BUILD)/bench/contender
	PATH="$(abspath $(BUILD))/bin:$(abspath $(BUILD))/bench:$$PATH:/usr/sbin" \
	    PYTHONPATH=$(abspath $(BUILD))/python unshare --map-root-user --net --pid --fork --mount-proc \
	    sh -c 'ip link set lo up && $(or $(PEER_PYTHON),$(PYTHON)) perf/peers/bench.py $(ROUNDS)'
	$(BUILD)/bin/weir perf --svg $(BUILD)/bench/latency.svg \
	    spinning sleeping turns throughput crowd work contended payloads depth growth idle

$(BUILD)/pueue/bin/pueue:
	micromamba create --quiet --yes --prefix $(abspath $(BUILD))/pueue --channel conda-forge pueue

# pueue takes part if it is on the PATH, or if micromamba can fetch it.
bench-queues: all $(if $(shell command -v micromamba),$(BUILD)/pueue/bin/pueue)
	PATH="$(abspath $(BUILD))/bin:$$PATH:$(abspath $(BUILD))/pueue/bin" \
	    $(PYTHON) perf/peers/queues.py $(or $(ROUNDS),9) $(or $(COUNT),100)
