/* Streams a clip from stdin to stdout twice, and counts allocations. Link with --wrap=malloc. */
#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "amp.h"

enum { LENGTH = 6000, LARGEST = 700, PAST = 80 };
static float clip[LENGTH];
static int allocations;

void *__real_malloc(size_t);
void *__wrap_malloc(size_t count)
{
    allocations++;
    return __real_malloc(count);
}

static void feed(amp_model *model, int start, int count)
{
    const int64_t shape[] = {1, 1, count};
    const amp_tensor given = {clip + start, 3, shape};
    amp_tensor taken;
    assert(amp_run_tensors(model, &given, &taken) == AMP_OK);
    fwrite(taken.data, sizeof(float), count, stdout);
}

int main(void)
{
    static const int counts[] = {64, 1, 0, 64, 300, 17, 64, LARGEST, 5};
    amp_model *model, *copy;
    assert(fread(clip, sizeof(float), LENGTH, stdin) == LENGTH);
    assert(amp_create(&model) == AMP_OK);
    feed(model, 0, LARGEST);
    allocations = 0;
    for (int round = 0; round < 2; round++) {
        assert(amp_reset(model) == AMP_OK);
        for (int start = 0, turn = round; start < LENGTH - 64; turn++) {
            const int most = LENGTH - 64 - start, wanted = counts[turn % 9];
            const int count = wanted < most ? wanted : most;
            amp_tensor state;
            feed(model, start, count);
            start += count;
            assert(amp_get_state(model, 0, &state) == AMP_OK && state.shape[2] == PAST);
            if (start >= PAST) assert(!memcmp(state.data, clip + start - PAST, 4 * PAST));
            if (turn % 7 == 0) {
                assert(amp_get_state(model, 1, &state) == AMP_OK);
                assert(amp_set_state(model, 1, &state) == AMP_OK);
            }
            if (turn % 11 == 0) assert(amp_trim(model) == AMP_OK);
        }
    }
    assert(allocations == 0);
    assert(amp_clone(model, &copy) == AMP_OK && allocations > 0);
    amp_destroy(model);
    feed(copy, LENGTH - 64, 64);
    amp_destroy(copy);
    return 0;
}
