/* Makes the calls in script.h, on any system, and prints each one's status and outputs. */
#include <stdio.h>
#include <string.h>

#include "net.h"

typedef struct {
    char verb; /* To give inputs, flush, seed, reset or clone. */
    int count;
    net_tensor inputs[8];
} call;

#include "script.h"

#ifdef NET_BLOCK_BYTES
#include "blocks.h"
#else
#define WATCHED(call) (call)
#define create net_create

static int clone(net_model *model, net_model **copy)
{
    const int status = net_clone(model, copy);
    net_destroy(model);
    return status;
}
#endif

static void print_tensor(const net_tensor *tensor, size_t bytes)
{
    for (int64_t axis = 0; axis < tensor->rank; axis++) {
        printf("%lu,", (unsigned long)tensor->shape[axis]);
        bytes *= (size_t)tensor->shape[axis];
    }
    putchar(':');
    for (size_t k = 0; k < bytes; k++) printf("%02x", ((const unsigned char *)tensor->data)[k]);
    putchar(' ');
}

static int follow(net_model **model, const call *step)
{
    net_tensor inputs[8], outputs[OUTPUTS];
    net_model *copy;
    int status;

    memset(inputs, 0xA5, sizeof inputs); /* The padding after a 32-bit pointer holds anything. */
    for (int k = 0; k < step->count; k++) {
        inputs[k].data = step->inputs[k].data;
        inputs[k].rank = step->inputs[k].rank;
        inputs[k].shape = step->inputs[k].shape;
    }
    if (step->verb == 's') return net_seed(*model, 7);
    if (step->verb == 'r') return net_reset(*model);
    if (step->verb == 'c') {
        if ((status = clone(*model, &copy))) return status;
        *model = copy;
        return net_set_threads(copy, 2);
    }
#ifdef IS_STREAM
    if (step->verb == 'f') status = WATCHED(net_flush_tensors(*model, outputs));
    else
#endif
        status = WATCHED(net_run_tensors(*model, inputs, outputs));
    for (int k = 0; k < OUTPUTS && !status; k++) print_tensor(outputs + k, itemsizes[k]);
    return status;
}

int main(void)
{
    net_model *model;

    if (create(&model)) return 1;
    for (size_t k = 0; k < sizeof script / sizeof *script; k++) {
        const int status = follow(&model, script + k);
        printf("|%d|%s~", status, net_error(model));
    }
    net_destroy(model);
    return 0;
}
