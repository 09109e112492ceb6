/* The model library_v2, exported by tensorarray for x86-64-v2. The first lines of example.c
 * say how to link with it.
 *
 * Tensors are packed in row-major order. An instance serves one thread at a time, and any
 * number of instances may run at once. After one call at the largest shapes, an instance
 * with one thread makes no allocation, lock or system call.
 */
#ifndef LIBRARY_V2_H
#define LIBRARY_V2_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LIBRARY_V2_FORMAT 2
#define LIBRARY_V2_STATES 3
/* The most input steps by which a stream's output lags. */
#define LIBRARY_V2_DELAY 1

/* What each function returns. library_v2_error gives the reason in words. */
enum library_v2_status {
    LIBRARY_V2_OK = 0,
    LIBRARY_V2_BAD_SHAPE = 1, /* A tensor has the wrong shape. */
    LIBRARY_V2_OUT_OF_RANGE = 2, /* An index, or another number, is out of range. */
    LIBRARY_V2_NO_MEMORY = 3, /* An allocation failed. */
    LIBRARY_V2_MODEL_FAILED = 4, /* A check of the model's own failed. */
    LIBRARY_V2_MISUSED = 5, /* A null pointer, or an instance that another thread is using. */
    LIBRARY_V2_OLD_CPU = 6, /* This CPU runs none of the targets. */
};

typedef struct library_v2_model library_v2_model;

typedef struct library_v2_tensor {
    const void *data;
    int64_t rank;
    const int64_t *shape;
} library_v2_tensor;

typedef struct library_v2_outputs {
    /* float32[y_dim0, 6], in pieces along axis 0 */
    const float *y;
    int64_t y_dim0;
} library_v2_outputs;

/* Makes an instance with the first state and one thread. */
int library_v2_create(library_v2_model **model);

/* Makes another instance with copies of the state and the generator. It shares the weights. */
int library_v2_clone(library_v2_model *model, library_v2_model **copy);

/* Frees an instance, which may be NULL. */
void library_v2_destroy(library_v2_model *model);

/* Why the instance's last call failed, or "" if it did not. */
const char *library_v2_error(const library_v2_model *model);

/* Sets the most threads that one run uses. */
int library_v2_set_threads(library_v2_model *model, int count);

/* Puts the state back to what it was at first, and lets the system take back the pages of the
 * large buffers. The outputs stay good, and the generator goes on from where it is. */
int library_v2_reset(library_v2_model *model);

/* Lets the system take back the pages of the large buffers. The outputs are then no longer good. */
int library_v2_trim(library_v2_model *model);

/* Makes the random draws from here on repeatable. */
int library_v2_seed(library_v2_model *model, uint64_t seed);

/* Saves and restores the point that the random draws have reached. */
int library_v2_get_generator(library_v2_model *model, uint64_t *generator);
int library_v2_set_generator(library_v2_model *model, uint64_t generator);

/* What the model keeps from one run to the next. The tensor that you get is good until the
 * instance's next call, and one that you set is copied.
 *
 *   0: "last_x", float32[0, 4]
 *   1: "steps", int64[]
 *   2: "scaled_past", float32[2, 6]
 */
int library_v2_get_state(library_v2_model *model, int number, library_v2_tensor *state);
int library_v2_set_state(library_v2_model *model, int number, const library_v2_tensor *state);

#define LIBRARY_V2_WEIGHTS 2

/* The name of a weight, or NULL unless 0 <= number < LIBRARY_V2_WEIGHTS.
 *
 *   0: "matrix", float32[6, 4]
 *   1: "scale", float32[6]
 */
const char *library_v2_weight_name(int number);

/* Gives a weight's shape and present data, which is good until this instance's weights are set. */
int library_v2_get_weight(library_v2_model *model, const char *name, library_v2_tensor *weight);

/* Replaces a weight by a copy of a tensor of its dtype and shape, in this instance and its later
 * clones. It allocates, and packs all the weights again. A failed call changes nothing. */
int library_v2_set_weight(library_v2_model *model, const char *name, const library_v2_tensor *weight);

/* Replaces several weights for the cost of one: all of them, or none if the call fails. */
int library_v2_set_weights(
    library_v2_model *model, int count, const char *const *names, const library_v2_tensor *weights);

/* As library_v2_run, with the inputs and the outputs in arrays, in the same order. */
int library_v2_run_tensors(library_v2_model *model, const library_v2_tensor *inputs, library_v2_tensor *outputs);

/* Takes the next piece, and gives the steps that are now determined. The outputs belong to the
 * instance. They are good until its next run has ended, so they may be that run's inputs. A
 * failed run changes nothing.
 *
 *   x: float32[x_dim0, 4], in pieces along axis 0
 */
static inline int library_v2_run(
    library_v2_model *model,
    const float *x, int64_t x_dim0,
    library_v2_outputs *outputs)
{
    const int64_t x_shape[] = {x_dim0, 4};
    const library_v2_tensor given[] = {{x, 2, x_shape}};
    library_v2_tensor taken[1];
    const int status = library_v2_run_tensors(model, given, outputs ? taken : NULL);
    if (status != LIBRARY_V2_OK) return status;
    outputs->y = (const float *)taken[0].data;
    outputs->y_dim0 = taken[0].shape[0];
    return status;
}

/* As library_v2_flush, with the outputs in an array. */
int library_v2_flush_tensors(library_v2_model *model, library_v2_tensor *outputs);

/* Ends the stream: gives the outputs that are still due, as a run does, and puts the state
 * back to what it was at first. Inputs that do not come in pieces are those of the last run. A
 * failed flush changes nothing. After one stream and its flush, another of the same shapes
 * makes no allocation.
 */
static inline int library_v2_flush(library_v2_model *model, library_v2_outputs *outputs)
{
    library_v2_tensor taken[1];
    const int status = library_v2_flush_tensors(model, outputs ? taken : NULL);
    if (status != LIBRARY_V2_OK) return status;
    outputs->y = (const float *)taken[0].data;
    outputs->y_dim0 = taken[0].shape[0];
    return status;
}

#ifdef __cplusplus
}
#endif

#endif
