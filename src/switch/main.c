/* kosa8-switch - joins the members of one network. egress/lan.h says how it is started. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/confine.h"
#include "switch/fabric.h"

int main(int argc, char **argv)
{
    if (argc > 1 || fcntl(SWITCH_CONTROL_FD, F_GETFD) < 0) {
        fputs("kosa8-switch is started by kosa8d, once for each network; try `kosa8 network`\n",
              stderr);
        return 2;
    }
    g_autoptr(GError) error = NULL;
    g_autoptr(Confinement) confinement = confinement_new();
    if (!confinement_enter(confinement, &error)) {
        fprintf(stderr, "kosa8-switch: %s\n", error->message);
        return EXIT_FAILURE;
    }
    Fabric *fabric = fabric_new(SWITCH_CONTROL_FD);
    while (fabric_turn(fabric))
        continue;
    /* Exit handlers may need what the confinement has taken away. */
    _exit(EXIT_SUCCESS);
}
