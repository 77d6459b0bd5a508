// Accepts clients, or tells them why not.
#pragma once

// It also listens again to those that an earlier scheduler accepted.
void connections_start(void);
