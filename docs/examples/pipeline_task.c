// The stages of pipeline.c. The model is a few weights, on the CPU, so that this builds anywhere; a
// real one would load itself onto the GPU in load_model(), where CUDA sees only the device that it
// was given.
//
//   cc -shared -fPIC pipeline_task.c $(pkg-config --cflags --libs weir) -o pipeline.so
#include <stdio.h>
#include <stdlib.h>
#include <weir.h>

enum { FEATURES = 26 };

struct model {
    const char *device;
    int weights[FEATURES];
};

// Counts the letters of a text.
int extract(weir_call *call, const void *input, size_t size)
{
    int *features = weir_output(call, FEATURES * sizeof *features);
    if (!features)
        return 1;

    for (int i = 0; i < FEATURES; i++)
        features[i] = 0;
    for (const char *letter = input; letter < (const char *)input + size; letter++)
        if (*letter >= 'a' && *letter <= 'z')
            features[*letter - 'a']++;
    return 0;
}

int load_model(void **state)
{
    static struct model model;
    model.device = getenv("CUDA_VISIBLE_DEVICES");
    for (const char *vowel = "aeiou"; *vowel; vowel++)
        model.weights[*vowel - 'a'] = 1;

    *state = &model;
    return model.device == NULL;
}

int infer(weir_call *call, const void *input, size_t size)
{
    (void)input, (void)size;
    const struct model *model = call->state;
    weir_result features;
    char *answer = weir_output(call, 128);
    if (weir_dependency(call, 0, &features) < 0 || !answer)
        return 1;

    int score = 0;
    for (int i = 0; i < FEATURES; i++)
        score += model->weights[i] * ((const int *)features.data)[i];
    snprintf(answer, 128, "%d vowels, on GPU %s", score, model->device);
    return 0;
}
