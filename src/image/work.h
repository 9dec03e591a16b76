/* work.h - what long work on images needs from whoever asked for it. */
#pragma once

#include "machine/chain.h"

#define WORK_BLOB_MAX ((uint64_t)128 << 30)

typedef struct {
    LayerStore *layers;
    /* Refuses if the host's disk could not take `size` more bytes. */
    bool (*check_room)(const void *disk, uint64_t size, GError **error);
    const void *disk;
    /* Optional. An error stops the work. */
    bool (*progress)(void *watcher, const json_t *progress, GError **error);
    void *watcher;
} Work;

/* Tells the watcher, if there is one. Takes `progress`. */
MUST_USE bool work_report(const Work *work, json_t *progress, GError **error);

/* At least one byte, 0 at the end, or -1. */
typedef ssize_t WorkSource(void *context, void *bytes, size_t capacity, GError **error);
typedef bool WorkSink(void *context, const void *bytes, size_t size, GError **error);

/* Stores all of a source that may be hostile and endless, unread, within the limit and the room. */
Layer *work_store(const Work *work, WorkSource *source, void *context, GError **error);
/* The same, compressed with gzip. */
Layer *work_store_gzip(const Work *work, WorkSource *source, void *context, GError **error);
/* Hands on the bytes of a layer that work_store_gzip() made, and of no other. */
MUST_USE bool work_unzip(Layer *layer, WorkSink *sink, void *context, GError **error);
/* Hands on all of a source. */
MUST_USE bool work_pump(WorkSource *source, void *from, WorkSink *sink, void *to, GError **error);
/* A source whose context points at a descriptor. */
WorkSource work_read_fd;

/* The most that hostile archives of this size may unpack to. */
uint64_t work_unpacking_limit(uint64_t size);
