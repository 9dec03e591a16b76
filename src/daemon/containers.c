#include "daemon/containers.h"

#include "daemon/handlers.h"
#include "sandbox/events.h"
#include "sandbox/main/attach.h"
#include "sandbox/main/main.h"

json_t *serve_attachment(Request *request, GError **error)
{
    g_autoptr(Sandbox) sandbox = sandbox_find(request->engine, request->name, error);
    g_autoptr(Attachment) attachment =
        sandbox ? attachment_new(sandbox, request->subject, request->args, error) : NULL;
    if (!attachment || !request_upgrade(request, error))
        return NULL;
    attachment_serve(attachment, request->socket->fd);
    return json_object();
}

json_t *serve_file_tool(Request *request, GError **error)
{
    g_autoptr(Sandbox) sandbox = sandbox_find(request->engine, request->name, error);
    if (!sandbox || !main_borrow_machine(sandbox, error))
        return NULL;
    json_t *result = serve_exec(request, error);
    main_return_machine(sandbox);
    return result;
}

json_t *serve_events(Request *request, GError **error)
{
    EventWatch watch;
    if (!events_watch(request->args, &watch, error) || !request_upgrade(request, error))
        return NULL;
    events_serve(&watch, request->socket->fd);
    return json_object();
}
