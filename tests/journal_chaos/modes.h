// The two ways to strike. Each returns how many runs have passed, and exits if one fails.
#pragma once

int random_run(unsigned kill_goal, unsigned seed);
int points_run(const char *pattern);
