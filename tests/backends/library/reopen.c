/* Loads ./libhot.so, runs it on two threads and unloads it, once for each file that it is given,
 * which it first moves there. Then it forks, which must call nothing of an unloaded library. */
#undef NDEBUG
#include <assert.h>
#include <dlfcn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hot.h"

#define CALL(name) ((__typeof__(&name))dlsym(library, #name))

static float x[1024 * 256];

int main(int count, char **paths)
{
    const int64_t shape[] = {1024, 256};
    const hot_tensor given = {x, 2, shape};
    int status;
    x[0] = 1;
    for (int k = 1; k < count; k++) {
        hot_model *model;
        hot_tensor taken;
        assert(!rename(paths[k], "libhot.so"));
        void *library = dlopen("./libhot.so", RTLD_NOW);
        assert(library && !CALL(hot_create)(&model) && !CALL(hot_set_threads)(model, 2));
        assert(!CALL(hot_run_tensors)(model, &given, &taken));
        printf("%g\n", *(const float *)taken.data), fflush(stdout);
        CALL(hot_destroy)(model);
        assert(!dlclose(library));
    }
    usleep(20000); /* A worker that was left would now crash. */
    if (!fork()) _exit(0);
    assert(wait(&status) > 0 && status == 0);
}
