#include "broker/thread.h"

#define STACK_SIZE (512 << 10)

bool thread_start(void *(*run)(void *), void *context, pthread_t *ret)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setdetachstate(&attributes,
                                ret ? PTHREAD_CREATE_JOINABLE : PTHREAD_CREATE_DETACHED);
    int failure = pthread_create(ret ? ret : &thread, &attributes, run, context);
    pthread_attr_destroy(&attributes);
    return failure == 0;
}
