JOURNAL_CHAOS_PROGRAMS := $(addprefix $(TESTS_BIN)/,weir-journal-chaos journal-chaos-tasks.so)

$(TESTS_BIN)/weir-journal-chaos: $(call objects,tests/journal_chaos/*.c) $(INTERNAL) \
                                 $(LIB)/libweir.so
	$(call program,../lib,-ljansson -lsqlite3)

$(TESTS_BIN)/journal-chaos-tasks.so: $(call objects,$(addprefix tests/journal_chaos/,task.c ledger.c)) \
                                     $(INTERNAL) $(LIB)/libweir.so
	$(call program,../lib,-shared)
