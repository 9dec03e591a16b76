/* For each line {"schema", "values"}, prints {"valid": [...]} or {"refused": REASON}. */
#include <stdio.h>

#include "schema/schema.h"

static json_t *judge(json_t *task)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Schema) schema = schema_compile(json_object_get(task, "schema"), &error);
    if (!schema)
        return json_pack("{s:s}", "refused", error->message);
    json_t *verdicts = json_array(), *value;
    size_t i;
    json_array_foreach (json_object_get(task, "values"), i, value)
        json_array_append_new(verdicts, json_boolean(schema_validate(schema, value, NULL)));
    return json_pack("{s:o}", "valid", verdicts);
}

int main(void)
{
    g_autofree char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, stdin) > 0) {
        json_error_t problem;
        g_autoptr(json_t) task = json_loads(line, JSON_ALLOW_NUL, &problem);
        g_autoptr(json_t) answer = task ? judge(task) : json_pack("{s:s}", "refused", problem.text);
        g_autofree char *text = json_canonical(answer);
        puts(text);
    }
    return 0;
}
