/* Replaces a library's weights by those on the standard input, with bad arguments and failed
 * allocations on the way, and prints what a later clone gives. Linked with --wrap. */
#undef NDEBUG
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "net.h"

void *__real_malloc(size_t), *__real_calloc(size_t, size_t);
static long allocations, failing = -1;

void *__wrap_malloc(size_t size)
{
    return allocations++ == failing ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return allocations++ == failing ? NULL : __real_calloc(count, size);
}

static const float x[3 * 7] = {1, 1, 1, 1, 1, 1, 1};

static float first(net_model *model)
{
    net_outputs outputs;
    assert(net_run(model, x, 7, &outputs) == NET_OK);
    return outputs.output_0[0];
}

static void bad_arguments(net_model *model)
{
    const float data[16] = {2}, other[16] = {3};
    const int64_t five[] = {5}, negative[] = {-4}, square[] = {4, 4};
    net_tensor got, scalar = {data, 0, NULL}, tensors[] = {{data, 0, NULL}, {data, 1, five}};
    const char *names[] = {"gain", "conv.bias"}, *tied[] = {"left.weight", "tied.weight"};
    assert(!net_weight_name(-1) && !net_weight_name(NET_WEIGHTS));
    assert(net_set_weight(NULL, "gain", &scalar) == NET_MISUSED);
    assert(net_set_weight(model, NULL, &scalar) == NET_MISUSED);
    assert(net_set_weight(model, "gain", NULL) == NET_MISUSED);
    assert(net_set_weight(model, "gai", &scalar) == NET_OUT_OF_RANGE);
    assert(net_set_weight(model, "gains", &scalar) == NET_OUT_OF_RANGE);
    assert(net_set_weight(model, "", &scalar) == NET_OUT_OF_RANGE);
    assert(net_set_weight(model, "gain", &(net_tensor){NULL, 0, NULL}) == NET_MISUSED);
    assert(net_set_weight(model, "h0", &(net_tensor){data, 1, NULL}) == NET_BAD_SHAPE);
    assert(net_set_weight(model, "h0", &(net_tensor){data, 99, five}) == NET_BAD_SHAPE);
    assert(net_set_weight(model, "h0", &(net_tensor){data, 1, negative}) == NET_BAD_SHAPE);
    assert(net_set_weights(model, 2, names, tensors) == NET_BAD_SHAPE);
    assert(!strcmp(net_error(model), "weight 1 must have the shape [4], but it has [5]"));
    const net_tensor unlike[] = {{data, 2, square}, {other, 2, square}};
    assert(net_set_weights(model, 2, tied, unlike) == NET_BAD_SHAPE);
    assert(net_set_weights(model, -1, names, tensors) == NET_OUT_OF_RANGE);
    assert(net_set_weights(model, 2, NULL, tensors) == NET_MISUSED);
    assert(net_set_weights(model, 0, NULL, NULL) == NET_OK);
    assert(net_get_weight(model, "nothing", &got) == NET_OUT_OF_RANGE);
    assert(net_get_weight(model, NULL, &got) == NET_MISUSED);
    assert(net_get_weight(model, "gain", NULL) == NET_MISUSED);
}

int main(void)
{
    net_model *model, *earlier, *later;
    assert(net_create(&model) == NET_OK && net_clone(model, &earlier) == NET_OK);
    const float old = first(model);
    bad_arguments(model);
    assert(first(model) == old);
    for (int number = 0; number < NET_WEIGHTS; number++) {
        const char *name = net_weight_name(number);
        net_tensor weight;
        assert(net_get_weight(model, name, &weight) == NET_OK);
        assert(net_set_weight(model, name, &weight) == NET_OK); /* From the set that it frees. */
        size_t size = strstr(name, "num_batches") ? 8 : 4;
        for (int axis = 0; axis < weight.rank; axis++) size *= weight.shape[axis];
        void *data = malloc(size);
        assert(fread(data, size, 1, stdin) == 1);
        weight.data = data;
        const float before = first(model);
        for (long turn = 0, status = 1; status; turn++) {
            failing = allocations + turn;
            status = net_set_weight(model, name, &weight);
            failing = -1;
            assert(!status || (status == NET_NO_MEMORY && first(model) == before));
        }
        free(data);
        const long count = allocations;
        first(model);
        assert(allocations == count);
    }
    assert(net_reset(model) == NET_OK && net_clone(model, &later) == NET_OK);
    net_destroy(model);
    assert(first(earlier) == old);
    printf("%.9g\n", first(later));
    net_destroy(earlier), net_destroy(later);
    return 0;
}
