/* tree_place.h - where a copy lands, by the rules of `docker cp`. These set errno. */
#pragma once

#include <limits.h>

#include "channel/wire/tree_disk.h"

typedef struct {
    char folder[PATH_MAX];
    char name[NAME_MAX + 1]; /* "." for the folder itself */
} TreePlace;

/* What a copy of `source` is called inside a folder: "." if only its contents are meant. */
MUST_USE bool tree_source_name(const char *source, char ret[static NAME_MAX + 1]);

/* Unless `follow_link`, a destination that is a link to a folder is ELOOP; a trailing slash says
 * to follow it. */
MUST_USE bool tree_place(const char *destination, const char *source_name, bool is_folder,
                         bool follow_link, TreePlace *ret);

/* Unpacks `first` and all that follows it. *ret_skipped, if wanted, is whether the sender skipped
 * anything. */
MUST_USE bool tree_unpack_rest(TreeUnpack *unpack, TreeIn *in, const TreeEntry *first,
                               bool *ret_skipped);
