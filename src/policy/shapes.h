// Gives the channels with the same needs in the same space one shape. A group has its own.
#pragma once

#include "policy/model.h"

void shape_join(struct policy *policy, struct channel *channel, const struct amounts *needs,
                struct space *space);
void shape_leave(struct policy *policy, struct channel *channel);

// Works out whether it is feasible, and what a group needs next. Its channels must be in no tree.
void shape_judge(struct shape *shape);
