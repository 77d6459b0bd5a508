#include "scheduler/actors.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "scheduler/catalog.h"
#include "scheduler/pool.h"

int actors_enter(const struct wishes *wishes, actor_id *actor)
{
    *actor = TABLE_VACANCY(books->actors);
    if (!*actor)
        return error_table_full("actors", ACTORS_MAX);

    struct actor_entry *entry = &books->actors.at[*actor];
    *entry = (struct actor_entry){.is_proxy = wishes->is_proxy,
                                  .restarts = wishes->is_proxy ? 0 : wishes->restarts};
    text_copy(entry->name, sizeof entry->name, wishes->actor_name);
    entry->live = true;
    return 0;
}

channel_id actors_find(const char *name)
{
    FOR_EACH_LIVE(channel, books->channels) {
        actor_id actor = key_of(channel)->actor;
        if (actor && *name && strcmp(books->actors.at[actor].name, name) == 0 &&
            catalog_is_open(channel) && !actors_epitaph(channel))
            return channel;
    }
    return 0;
}

void actors_set_deaths(actor_id actor, int deaths, const char *cause)
{
    struct actor_entry *entry = &books->actors.at[actor];
    snprintf(entry->last_death, sizeof entry->last_death,
             "the actor has died, after %d restart%s: %.900s", deaths - 1, deaths == 2 ? "" : "s",
             cause);
    entry->deaths = deaths;
}

void actors_note_death(const struct worker_entry *worker, const char *death)
{
    if (worker->is_actor && worker->channel && !worker->evicted)
        actors_set_deaths(key_of(worker->channel)->actor, worker->actor_deaths + 1, death);
}

const char *actors_epitaph(channel_id channel)
{
    const struct actor_entry *entry = &books->actors.at[key_of(channel)->actor];
    return entry->deaths > entry->restarts ? entry->last_death : NULL;
}

void actors_sweep(void)
{
    bool used[ACTORS_MAX] = {0};
    FOR_EACH_LIVE(channel, books->channels)
        used[key_of(channel)->actor] = true;
    FOR_EACH_LIVE(actor, books->actors)
        books->actors.at[actor].live = used[actor];
}
