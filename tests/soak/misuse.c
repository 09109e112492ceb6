/* Makes random calls to a library, many with bad arguments, in any order. A twin instance gets only
 * those that succeed, and none that should change nothing, so the two must always agree.
 * ports.h describes the model, and gives SEED and CALLS. */
#undef NDEBUG
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "net.h"

typedef struct {
    char kind; /* As NumPy names it. */
    int itemsize, rank;
    int64_t dims[8]; /* A free one is -1, and one of time -2. */
} port;

#include "ports.h"

#define PICK(...) ((const int64_t[]){__VA_ARGS__})[draw(sizeof((int64_t[]){__VA_ARGS__}) / 8)]

static uint64_t counter = SEED;
static net_model *model, *twin;
static int64_t batch = 1;
static long runs, refusals;

static int draw(size_t stop)
{
    counter = counter * 6364136223846793005u + 1442695040888963407u;
    return (int)((counter >> 33) % stop);
}

#ifdef NET_BLOCK_BYTES
static struct {
    net_block block;
    uint64_t margin[32];
} places[3];
static int turn; /* The model moves between the first two. */

static int create(net_model **made, int place)
{
    char *const block = (char *)&places[place].block;
    assert(net_create_in(block, (size_t)draw(NET_BLOCK_BYTES), made) == NET_NO_MEMORY && !*made);
    assert(net_create_in(block + 1 + draw(7), NET_BLOCK_BYTES, made) == NET_MISUSED);
    assert(net_create_in(NULL, 0, made) && net_create_in(block, NET_BLOCK_BYTES, NULL));
    return net_create_in(block, NET_BLOCK_BYTES, made);
}

static int clone(net_model *old, net_model **copy)
{
    assert(net_clone_in(old, (char *)&places[turn].block + 8, SIZE_MAX, copy) == NET_MISUSED);
    assert(net_clone_in(old, NULL, NET_BLOCK_BYTES, copy) == NET_MISUSED);
    const int status = net_clone_in(old, &places[!turn].block, NET_BLOCK_BYTES, copy);
    turn ^= !status;
    for (int k = 0; k < 3 * 32; k++) assert(!places[k / 32].margin[k % 32]);
    return status;
}
#else
#define create(made, place) net_create(made)
#define clone net_clone
#endif

static size_t bytes_of(const net_tensor *tensor, int itemsize)
{
    size_t bytes = (size_t)itemsize;
    for (int axis = 0; axis < tensor->rank; axis++) bytes *= (size_t)tensor->shape[axis];
    return bytes;
}

/* Each part has a block of its exact size. A wild tensor has the port's type, but any numbers. */
static net_tensor made_up(const port *own, int is_wild)
{
    int64_t *shape = malloc(8 * (size_t)own->rank + !own->rank);
    for (int axis = 0; axis < own->rank; axis++) {
        const int64_t dim = own->dims[axis], any = dim == -2 ? PICK(0, 1, 2, 5, 9, 40) : draw(5);
        shape[axis] = dim >= 0 ? dim : dim == -2 || is_wild || !draw(30) ? any : batch;
    }
    net_tensor tensor = {NULL, own->rank, shape};
    const size_t bytes = bytes_of(&tensor, own->itemsize);
    char *data = bytes ? malloc(bytes) : NULL;
    for (size_t at = 0; at < bytes; at += (size_t)own->itemsize) {
        int64_t whole = draw(own->kind == 'b' ? 2 : 6);
        const float single = (float)whole;
        const double wide = single;
        if (is_wild && own->kind == 'i') whole = PICK(-1, -77, 3, 999, 1LL << 40, INT64_MAX, INT64_MIN);
        const void *real = own->itemsize == 4 ? (const void *)&single : (const void *)&wide;
        memcpy(data + at, own->kind == 'f' ? real : &whole, (size_t)own->itemsize);
    }
    tensor.data = data;
    return tensor;
}

static void release(net_tensor tensor)
{
    free((void *)tensor.data), free((void *)tensor.shape);
}

/* Returns a tensor that no port of this type may take. */
static net_tensor spoiled(net_tensor tensor, const port *own)
{
    static int64_t shape[9];
    const int axis = own->rank ? draw((size_t)own->rank) : 0, way = draw(own->rank ? 6 : 3);
    memcpy(shape, tensor.shape, 8 * (size_t)own->rank);
    shape[own->rank] = 1, tensor.shape = shape;
    if (way == 0) tensor.rank = PICK(-1, 65, 1LL << 32, INT64_MIN, INT64_MAX);
    else if (way == 1 && bytes_of(&tensor, 1)) tensor.data = NULL;
    else if (way <= 2) tensor.rank += own->rank && draw(2) && bytes_of(&tensor, 1) ? -1 : 1;
    else if (way == 3) tensor.shape = NULL;
    else if (way == 4 && own->dims[axis] > 0) shape[axis]--;
    else shape[axis] = PICK(-1, INT64_MIN, INT64_MAX, 1LL << 61, (1LL << 44) + 1);
    return tensor;
}

static void refused(int status)
{
    assert(status > NET_OK && status <= NET_MISUSED && *net_error(model));
    refusals++;
}

static void assert_equal(const net_tensor *a, const net_tensor *b, int itemsize)
{
    assert(a->rank == b->rank && !memcmp(a->shape, b->shape, 8 * (size_t)a->rank));
    assert(bytes_of(a, itemsize) == 0 || !memcmp(a->data, b->data, bytes_of(a, itemsize)));
}

static int advance(net_model *own, const net_tensor *given, net_tensor *taken)
{
#ifdef IS_STREAM
    if (!given) return net_flush_tensors(own, taken);
#endif
    return net_run_tensors(own, given, taken);
}

static void run(int is_flush)
{
    net_tensor given[INPUTS], taken[OUTPUTS], expected[OUTPUTS];
    const int victim = draw(INPUTS);
    for (int k = 0; k < INPUTS; k++) given[k] = made_up(inputs + k, 0);
    if (!draw(3)) {
        const net_tensor good = given[victim];
        given[victim] = spoiled(good, inputs + victim);
        refused(net_run_tensors(model, given, taken));
        given[victim] = good;
        refused(draw(2) ? net_run_tensors(model, NULL, taken) : advance(model, NULL, NULL));
    }
    const int status = advance(model, is_flush ? NULL : given, taken);
    if (status) refused(status);
    else assert(!*net_error(model) && !advance(twin, is_flush ? NULL : given, expected));
    for (int k = 0; k < INPUTS; k++) release(given[k]);
    for (int k = 0; k < OUTPUTS && !status; k++)
        assert_equal(taken + k, expected + k, outputs[k].itemsize);
    if (is_flush && !status) batch = draw(4);
    runs += !status;
}

static void use_state(void)
{
    net_tensor got, expected;
    refused(net_get_state(model, (int)PICK(-1, NET_STATES, INT32_MIN, INT32_MAX), &got));
    refused(net_set_state(model, (int)PICK(-1, NET_STATES, INT32_MIN, INT32_MAX), &got));
#if NET_STATES
    const int number = draw(NET_STATES);
    const net_tensor wild = made_up(states + number, 1), bad = spoiled(wild, states + number);
    refused(net_set_state(model, number, draw(5) ? &bad : NULL));
    assert(!net_get_state(model, number, &got) && !net_get_state(twin, number, &expected));
    assert_equal(&got, &expected, states[number].itemsize);
    if (draw(3)) assert(!net_set_state(model, number, &got)); /* From the instance's own memory. */
    else if (!net_set_state(model, number, &wild)) assert(!net_set_state(twin, number, &wild));
    release(wild);
#endif
    (void)expected;
}

static void use_weights(void)
{
#if NET_WEIGHTS
    const int number = draw(NET_WEIGHTS);
    const char *name = net_weight_name(number), *names[] = {name, draw(2) ? "\xff%s%n" : NULL};
    const net_tensor new = made_up(weights + number, 0), bad = spoiled(new, weights + number);
    net_tensor got, pair[] = {new, new};
    assert(!net_weight_name((int)PICK(-1, NET_WEIGHTS, INT32_MIN, INT32_MAX)));
    refused(net_set_weight(model, name, &bad));
    refused(net_set_weights(model, (int)PICK(2, -1, INT32_MIN), names, pair));
    refused(net_get_weight(model, names[1], &got));
    assert(!net_get_weight(model, name, &got) && !net_set_weight(model, name, &got));
    if (!draw(3)) assert(!net_set_weight(model, name, &new) && !net_set_weight(twin, name, &new));
    release(new);
#endif
}

static void use_no_instance(void)
{
    net_tensor tensors[INPUTS + OUTPUTS] = {{0}};
    net_model *copy;
    uint64_t word;
    const int statuses[] = {
        net_reset(NULL), net_trim(NULL), net_seed(NULL, 0), net_set_threads(NULL, 1),
        net_get_generator(NULL, &word), net_set_generator(NULL, 0), clone(NULL, &copy),
        net_get_state(NULL, 0, tensors), net_set_state(NULL, 0, tensors),
        advance(NULL, tensors, tensors), advance(NULL, NULL, tensors), clone(model, NULL),
    };
    for (size_t k = 0; k < sizeof statuses / sizeof *statuses; k++) assert(statuses[k] == NET_MISUSED);
    assert(*net_error(NULL));
    net_destroy(NULL);
}

int main(void)
{
    net_model *copy;
    uint64_t word, other;
    assert(!create(&model, 0) && !create(&twin, 2) && !net_seed(model, 0) && !net_seed(twin, 0));
    for (int call = 0; call < CALLS; call++) {
        switch (draw(20)) {
        case 0: case 1: run(1); break;
        case 2: case 3: use_state(); break;
        case 4: use_weights(); break;
        case 5: use_no_instance(); break;
        case 6: assert(!net_trim(model)); break;
        case 7: assert(!net_reset(model) && !net_reset(twin)), batch = draw(4); break;
        case 8:
            assert(!clone(model, &copy));
            net_destroy(model), model = copy;
            break;
        case 9:
            refused(net_get_generator(model, NULL));
            refused(net_set_threads(model, (int)PICK(0, -1, INT32_MIN)));
            assert(!net_get_generator(model, &word) && !net_get_generator(twin, &other));
            assert(word == other), word = (uint64_t)PICK(0, -1, INT64_MIN);
            assert(!net_seed(model, word) && !net_seed(twin, word));
            break;
        default: run(0);
        }
    }
    net_destroy(model), net_destroy(twin);
    printf("%ld %ld\n", runs, refusals);
    return 0;
}
