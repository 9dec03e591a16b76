/* control.h - the guest's end of the control channel. */
#pragma once

#include "base/fd.h"

/* Takes the port. */
bool control_start(int port);
/* Does all that can be done now. Returns when to call again, if no event comes first. */
Deadline control_advance(void);
/* Ends every process and leaves the data disk clean. */
bool control_shut_down(void);
