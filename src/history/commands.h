// The subcommands that `weir` hands over, with its own arguments. It has checked those.
#pragma once

// These three only when no pool is running.
int history_wait(int argc, char **argv);
int history_logs(int argc, char **argv);
int history_why(int argc, char **argv);

int history_tasks(int argc, char **argv);
int history_clean(int argc, char **argv);
int history_retry(int argc, char **argv);
