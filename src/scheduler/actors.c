#include "scheduler/actors.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "scheduler/catalog.h"
#include "scheduler/pool.h"

int actors_enter(const struct channel_options *channel_options, actor_id *actor)
{
    *actor = TABLE_VACANCY(control->actors);
    if (!*actor)
        return error_table_full("actors", ACTORS_MAX);

    struct actor_entry *entry = &control->actors.at[*actor];
    *entry =
        (struct actor_entry){.restarts = channel_options->is_proxy ? 0 : channel_options->restarts};
    text_copy(entry->name, sizeof entry->name, channel_options->actor_name);
    entry->live = true;
    return 0;
}

channel_id actors_find(const char *name)
{
    FOR_EACH_LIVE(channel, control->channels) {
        actor_id actor = channel_actor(key_of(channel));
        if (actor && *name && strcmp(control->actors.at[actor].name, name) == 0 &&
            catalog_is_open(channel) && !actors_epitaph(channel))
            return channel;
    }
    return 0;
}

void actors_set_deaths(actor_id actor, int deaths, const char *cause)
{
    struct actor_entry *entry = &control->actors.at[actor];
    text_copy(entry->last_death, sizeof entry->last_death, cause);
    entry->deaths = deaths;
}

void actors_note_death(const struct worker_entry *worker, const char *death)
{
    if (worker->is_actor && worker->channel && !worker->evicted)
        actors_set_deaths(channel_actor(key_of(worker->channel)), worker->actor_deaths + 1, death);
}

const char *actors_epitaph(channel_id channel)
{
    const struct actor_entry *entry = &control->actors.at[channel_actor(key_of(channel))];
    static char message[MESSAGE_SIZE];
    if (entry->deaths <= entry->restarts)
        return NULL;
    snprintf(message, sizeof message, "the actor has died, after %d restart%s: %.900s",
             entry->deaths - 1, entry->deaths == 2 ? "" : "s", entry->last_death);
    return message;
}

void actors_sweep(void)
{
    bool used[ACTORS_MAX] = {0};
    FOR_EACH_LIVE(channel, control->channels)
        used[channel_actor(key_of(channel))] = true;
    FOR_EACH_LIVE(actor, control->actors)
        control->actors.at[actor].live = used[actor];
}
