// Tells systemd that the pool is ready, as sd_notify(3) describes.
#pragma once

// Does nothing unless systemd has itself started this very process, and wants to know.
void notify_ready(void);
