#include "image/work.h"

#define ZLIB_CONST
#include <zlib.h>

#include "base/fd.h"

#define PART_SIZE 65536
#define ROOM_CHECK_BYTES ((uint64_t)16 << 20)
#define SILENCE_MAX_MS 600000
/* Real layers grow about threefold. */
#define UNPACKED_ALWAYS_ALLOWED ((uint64_t)1 << 30)
#define UNPACKED_RATIO_MAX 100
#define GZIP_WINDOW (MAX_WBITS + 16)
#define GZIP_MEMORY_LEVEL 8

bool work_report(const Work *work, json_t *progress, GError **error)
{
    g_autoptr(json_t) owned = progress;
    return !work->progress || !owned || work->progress(work->watcher, owned, error);
}

ssize_t work_read_fd(void *context, void *bytes, size_t capacity, GError **error)
{
    ssize_t size = fd_read_some(*(int *)context, bytes, capacity, deadline_in(SILENCE_MAX_MS));
    if (size < 0)
        fail_errno(error, "cannot read a part of an image");
    return size;
}

bool work_pump(WorkSource *source, void *from, WorkSink *sink, void *to, GError **error)
{
    g_autofree uint8_t *part = g_malloc(PART_SIZE);
    ssize_t size;
    while ((size = source(from, part, PART_SIZE, error)) > 0)
        if (!sink(to, part, (size_t)size, error))
            return false;
    return size == 0;
}

typedef struct {
    const Work *work;
    LayerDraft *draft;
    uint64_t taken, checked;
    z_stream gzip;
} Storing;

static bool count(Storing *storing, size_t size, GError **error)
{
    storing->taken += size;
    if (storing->taken > WORK_BLOB_MAX)
        return fail(error, "image.too_large", "a layer, a volume or an archive exceeds 128 GiB");
    if (storing->taken <= storing->checked)
        return true;
    storing->checked += ROOM_CHECK_BYTES;
    return storing->work->check_room(storing->work->disk, ROOM_CHECK_BYTES, error);
}

static bool store_plain(void *context, const void *bytes, size_t size, GError **error)
{
    Storing *storing = context;
    return count(storing, size, error) && layer_draft_add(storing->draft, bytes, size, error);
}

/* No bytes mean the end. */
static bool store_compressed(void *context, const void *bytes, size_t size, GError **error)
{
    Storing *storing = context;
    z_stream *gzip = &storing->gzip;
    uint8_t part[PART_SIZE];
    gzip->next_in = bytes;
    gzip->avail_in = (unsigned)size;
    do {
        gzip->next_out = part;
        gzip->avail_out = sizeof part;
        deflate(gzip, size ? Z_NO_FLUSH : Z_FINISH);
        if (!layer_draft_add(storing->draft, part, sizeof part - gzip->avail_out, error))
            return false;
    } while (gzip->avail_out == 0);
    return count(storing, size, error);
}

Layer *work_store(const Work *work, WorkSource *source, void *context, GError **error)
{
    g_autoptr(LayerDraft) draft = layer_draft_new(work->layers, error);
    return draft && work_pump(source, context, store_plain, &(Storing){ work, draft }, error)
               ? layer_draft_finish(draft, error)
               : NULL;
}

Layer *work_store_gzip(const Work *work, WorkSource *source, void *context, GError **error)
{
    g_autoptr(LayerDraft) draft = layer_draft_new(work->layers, error);
    if (!draft)
        return NULL;
    Storing storing = { work, draft };
    if (deflateInit2(&storing.gzip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, GZIP_MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return fail_null(error, "memory.busy", "there is no memory to compress a layer");
    bool stored = work_pump(source, context, store_compressed, &storing, error) &&
                  store_compressed(&storing, NULL, 0, error);
    deflateEnd(&storing.gzip);
    return stored ? layer_draft_finish(draft, error) : NULL;
}

typedef struct {
    z_stream gzip;
    WorkSink *sink;
    void *context;
} Unzipping;

static bool unzip_part(void *context, const void *bytes, size_t size, GError **error)
{
    Unzipping *unzipping = context;
    z_stream *gzip = &unzipping->gzip;
    uint8_t part[PART_SIZE];
    gzip->next_in = bytes;
    gzip->avail_in = (unsigned)size;
    do {
        gzip->next_out = part;
        gzip->avail_out = sizeof part;
        int status = inflate(gzip, Z_NO_FLUSH);
        if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
            return fail(error, "store.damaged", "a stored archive cannot be decompressed");
        if (!unzipping->sink(unzipping->context, part, sizeof part - gzip->avail_out, error))
            return false;
    } while (gzip->avail_out == 0);
    return true;
}

bool work_unzip(Layer *layer, WorkSink *sink, void *context, GError **error)
{
    Unzipping unzipping = { .sink = sink, .context = context };
    if (inflateInit2(&unzipping.gzip, GZIP_WINDOW) != Z_OK)
        return fail(error, "memory.busy", "there is no memory to decompress an archive");
    bool sent = layer_stream(layer, unzip_part, &unzipping, error);
    inflateEnd(&unzipping.gzip);
    return sent;
}

uint64_t work_unpacking_limit(uint64_t size)
{
    return CLAMP(size * UNPACKED_RATIO_MAX, UNPACKED_ALWAYS_ALLOWED, WORK_BLOB_MAX);
}
