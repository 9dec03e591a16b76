/* switch.h - one running kosa8-switch. Only one thread may use it at a time. */
#pragma once

#include "base/error.h"

typedef struct Switch Switch;

Switch *switch_start(GError **error);
/* Ends it, and so closes every port. */
void switch_free(Switch *hub);
bool switch_has_ended(const Switch *hub);

/* Gives the kosa8-net at the end of `line` a port with this address, in place of any that had it.
 */
MUST_USE bool switch_plug(Switch *hub, uint32_t address, int line, GError **error);
/* Once it returns, nothing passes to or from that address. A switch that does not answer is ended.
 */
void switch_unplug(Switch *hub, uint32_t address);

/* A sealed file of these bytes, or -1; and that file to a member, if its kosa8-net is listening. */
int switch_names_file(const GByteArray *names);
void switch_tell_names(int line, uint32_t address, int file);
