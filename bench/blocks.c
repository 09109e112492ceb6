/* Feeds a clip of one channel to an exported model, a block at a time, as an audio host does. */
#include <string.h>

#include "audio.h"

static audio_model *model;

/* `shape` is that of a block. Returns the number of samples written to `y`, or -1. */
int64_t feed(const float *x, int64_t length, const int64_t *shape, float *y)
{
    const int64_t block = shape[0] * shape[1] * shape[2];
    int64_t written = 0;
    if (!model && audio_create(&model) != AUDIO_OK) return -1;
    for (int64_t start = 0; start + block <= length; start += block) {
        const audio_tensor given = {x + start, 3, shape};
        audio_tensor taken;
        if (audio_run_tensors(model, &given, &taken) != AUDIO_OK) return -1;
        const int64_t count = taken.shape[0] * taken.shape[1] * taken.shape[2];
        memcpy(y + written, taken.data, count * sizeof(float));
        written += count;
    }
    return written;
}
