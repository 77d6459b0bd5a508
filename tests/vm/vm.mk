# make vm          power cuts in a virtual machine; CUTS and SEED vary them, and with NO_SYNC=1 the
#                  syncs do nothing, so that it must fail
# make vm-systemd  the unit brings a queue back, after a reboot and after a power cut
# Both need `make deps-vm`.

VM := $(BUILD)/vm

.PHONY: vm vm-systemd deps-vm

deps-vm: deps
	@$(call install_packages,qemu-system-x86 cpio e2fsprogs lz4)

$(VM)/kernel/image: tests/vm/kernel.sh tests/vm/apt.sh | $(filter deps-vm,$(MAKECMDGOALS))
	$< $(@D)

$(VM)/no_sync.so: tests/vm/no_sync.c
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) -Wall -Wextra -Werror -fPIC -shared $< -o $@

vm: all $(VM)/kernel/image $(VM)/no_sync.so
	$(PYTHON) -B tests/vm/power_cuts.py $(BUILD) --cuts $(or $(CUTS),3) --seed $(or $(SEED),1) \
	    $(if $(NO_SYNC),--preload $(VM)/no_sync.so)

$(VM)/debian/etc/passwd: tests/vm/debian.sh tests/vm/apt.sh
	$< $(VM)/debian

vm-systemd: all $(VM)/kernel/image $(VM)/debian/etc/passwd
	rm -rf $(VM)/debian/usr/local
	$(MAKE) --no-print-directory install PREFIX=/usr/local DESTDIR=$(abspath $(VM))/debian
	$(PYTHON) -B tests/vm/reboots.py $(BUILD)
