/* Makes the calls in script.h, on any system, and prints each one's status and outputs. */
#include <stdio.h>
#include <string.h>

#include "net.h"

typedef struct {
    char verb; /* To run, flush, seed or clone. */
    int count;
    net_tensor inputs[8];
} call;

#include "script.h"

#ifndef CREATE
#define CREATE(model) net_create(model)
#define CLONE(model, copy) net_clone(model, copy)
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
    if (step->verb == 'c') {
        if ((status = CLONE(*model, &copy))) return status;
        net_destroy(*model);
        *model = copy;
        return net_set_threads(copy, 2);
    }
#ifdef IS_STREAM
    if (step->verb == 'f') status = net_flush_tensors(*model, outputs);
    else
#endif
        status = net_run_tensors(*model, inputs, outputs);
    for (int k = 0; k < OUTPUTS && !status; k++) print_tensor(outputs + k, itemsizes[k]);
    return status;
}

int main(void)
{
    net_model *model;

    if (CREATE(&model)) return 1;
    for (size_t k = 0; k < sizeof script / sizeof *script; k++) {
        const int status = follow(&model, script + k);
        printf("|%d|%s~", status, net_error(model));
    }
    net_destroy(model);
    return 0;
}
