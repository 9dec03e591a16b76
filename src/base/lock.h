/* lock.h - holds a GMutex until the end of the block. */
#pragma once

#include <glib.h>

#define LOCK_SCOPE(mutex)                                                                          \
    G_GNUC_UNUSED g_autoptr(GMutexLocker) G_PASTE(locker_, __LINE__) = g_mutex_locker_new(mutex)
