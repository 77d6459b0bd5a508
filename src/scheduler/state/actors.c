#include "scheduler/state/actors.h"

#include "base/text.h"
#include "scheduler/state/dirty.h"
#include "scheduler/state/table.h"

static struct actor_table *table;
static struct id_set live;

void actors_start(struct actor_table *given)
{
    table = given;
    FOR_EACH_LIVE(actor, *table)
        id_set_add(&live, actor);
}

int actors_enter(const char *name, int restarts, actor_id *actor)
{
    *actor = TABLE_VACANCY(table, &live);
    if (!*actor)
        return error_table_full("actors", ACTORS_MAX);

    struct actor_entry *entry = &table->at[*actor];
    *entry = (struct actor_entry){.restarts = restarts};
    text_copy(entry->name, sizeof entry->name, name);
    entry->live = true;
    id_set_add(&live, *actor);
    return 0;
}

void actors_set_deaths(actor_id actor, int deaths, const char *cause)
{
    struct actor_entry *entry = &table->at[actor];
    text_copy(entry->last_death, sizeof entry->last_death, cause);
    entry->deaths = deaths;
    dirty_mark(DIRTY_ACTIVITY);
}

void actors_sweep(const struct id_set *in_use)
{
    FOR_EACH_LIVE(actor, *table) {
        if (!id_set_has(in_use, actor)) {
            table->at[actor].live = false;
            id_set_remove(&live, actor);
        }
    }
}
