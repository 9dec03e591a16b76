/* thread.h - threads with small stacks, since there are one or two for every connection. */
#pragma once

#include <pthread.h>

#include "base/reader.h"

/* With a NULL `ret`, nobody joins it. */
MUST_USE bool thread_start(void *(*run)(void *), void *context, pthread_t *ret);
