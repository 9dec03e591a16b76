#include "machine/depot.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "crypto/digest.h"

#define KIND "asset"

Depot *depot_open(const char *home, GError **error)
{
    g_autofree char *database = g_build_filename(home, DEPOT_DATABASE_NAME, NULL);
    g_autofree char *layers_folder = g_build_filename(home, "layers", NULL);
    g_autofree char *disks_folder = g_build_filename(home, "disks", NULL);
    g_autoptr(Store) store = store_open(database, error);
    if (!store || !folder_make(disks_folder, error))
        return NULL;
    LayerStore *layers = layer_store_open(layers_folder, error);
    if (!layers)
        return NULL;

    Depot *depot = g_new(Depot, 2);
    *depot = (Depot){ .store = g_steal_pointer(&store),
                      .layers = layers,
                      .ram = ram_cache_new(),
                      .merger = merger_new(layers),
                      .disks_folder = g_steal_pointer(&disks_folder),
                      .encrypting = &depot[1] };
    depot[1] = depot[0];
    depot[1].layers = layer_store_encrypting(layers);
    return depot;
}

char *depot_asset_digest(Depot *depot, const char *path, GError **error)
{
    auto_fd fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_errno_null(error, "cannot open %s\nRun `make`, then `kosa8 doctor`.", path);
    g_autofree char *stamp =
        g_strdup_printf("%ju %jd %jd.%ld", (uintmax_t)status.st_ino, (intmax_t)status.st_size,
                        (intmax_t)status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    g_autofree char *name = g_path_get_basename(path);

    g_autoptr(json_t) known = store_peek(depot->store, KIND, name);
    if (g_strcmp0(json_get_string(known, "stamp"), stamp) == 0 &&
        digest_is_hex(json_get_string(known, "digest")))
        return g_strdup(json_get_string(known, "digest"));

    g_autofree char *digest = digest_hex_of_file(fd);
    if (!digest)
        return fail_errno_null(error, "cannot read %s", path);
    g_autoptr(json_t) record = json_pack("{ss ss}", "stamp", stamp, "digest", digest);
    return store_put(depot->store, KIND, name, record, error) ? g_steal_pointer(&digest) : NULL;
}

Layer *depot_asset_layer(Depot *depot, const char *path, GError **error)
{
    g_autofree char *digest = depot_asset_digest(depot, path, error);
    if (!digest)
        return NULL;
    g_autoptr(Layer) layer = layer_named(depot->layers, digest);
    return layer_verify(layer, NULL) ? g_steal_pointer(&layer)
                                     : layer_from_file(depot->layers, path, error);
}
