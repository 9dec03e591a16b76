#include "schema/schema.h"

typedef struct {
    const char *name, *schema, *value;
    const char *code, *words; /* of the error, if any */
} Case;

#define OLD "'$schema':'http://json-schema.org/draft-07/schema#',"

static const Case cases[] = {
    { "/schema/whole-real-is-integer", "{'type':'integer'}", "2.0" },
    { "/schema/cents", "{'multipleOf':0.01}", "19.99" },
    { "/schema/half-a-cent", "{'multipleOf':0.01}", "19.995", "value.invalid", "multipleOf" },
    { "/schema/large-integers-are-exact", "{'maximum':9007199254740992.0}", "9007199254740993",
      "value.invalid", "maximum" },
    { "/schema/names-the-place", "{'properties':{'a/b':{'items':{'type':'null'}}}}",
      "{'a/b':[null,1]}", "value.invalid", "/a~1b/1 fails the schema's \"type\"" },
    { "/schema/names-what-is-missing", "{'required':['path']}", "{}", "value.invalid",
      "lacks \"path\"" },
    { "/schema/extra-member", "{'additionalProperties':false}", "{'x':1}", "value.invalid", "/x" },
    { "/schema/end-is-not-a-newline", "{'pattern':'^a$'}", "'a\\n'", "value.invalid", "pattern" },
    { "/schema/zeros-are-not-unique", "{'uniqueItems':true}", "[{'a':0},{'a':-0.0}]",
      "value.invalid", "uniqueItems" },
    { "/schema/failed-branch-evaluates-nothing",
      "{'anyOf':[{'properties':{'a':true},'required':['b']},true],'unevaluatedProperties':false}",
      "{'a':1}", "value.invalid", "/a" },
    { "/schema/tuple", "{" OLD "'items':[true],'additionalItems':false}", "[1,2]", "value.invalid",
      "/1" },
    { "/schema/extension", "{'x-note':{'type':7}}", "1" },

    { "/schema/unknown-keyword", "{'items':{'nullable':true}}", "1", "schema.invalid",
      "/items has the keyword \"nullable\"" },
    { "/schema/other-drafts-keyword", "{" OLD "'prefixItems':[]}", "1", "schema.invalid",
      "prefixItems" },
    { "/schema/other-draft", "{'$schema':'http://json-schema.org/draft-04/schema#'}", "1",
      "schema.invalid", "$schema" },
    { "/schema/wrong-argument", "{'required':'a'}", "1", "schema.invalid", "/required" },
    { "/schema/outside-reference", "{'$ref':'https://example.test/a'}", "1", "schema.invalid",
      "none is fetched" },
    { "/schema/reference-to-data", "{'$ref':'#/const','const':{}}", "1", "schema.invalid", "$ref" },

    { "/schema/endless", "{'$ref':'#'}", "1", "value.too_large", "levels" },
    { "/schema/endless-beneath-not", "{'not':{'$ref':'#/not'}}", "1", "value.too_large", "levels" },
    { "/schema/runaway-pattern-beneath-not", "{'not':{'pattern':'^(a|a?)+$'}}",
      "'aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!'", "value.too_large", "steps" },
    { "/schema/doubling", "{'items':{'allOf':[{'$ref':'#'},{'$ref':'#'}]}}",
      "[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]", "value.too_large", "steps" },
};

static json_t *parse(const char *quoted)
{
    g_autofree char *text = g_strdelimit(g_strdup(quoted), "'", '"');
    json_t *value = json_loads(text, JSON_DECODE_ANY, NULL);
    g_assert_nonnull(value);
    return value;
}

static void check(const void *data)
{
    const Case *c = data;
    g_autoptr(json_t) document = parse(c->schema);
    g_autoptr(json_t) value = parse(c->value);
    g_autoptr(GError) error = NULL;
    g_autoptr(Schema) schema = schema_compile(document, &error);
    bool valid = schema && schema_validate(schema, value, &error);
    g_assert_cmpstr(valid ? NULL : error_code(error), ==, c->code);
    if (!valid && !strstr(error->message, c->words))
        g_assert_cmpstr(error->message, ==, c->words);
}

static void test_too_deep(void)
{
    g_autoptr(json_t) document = json_true();
    for (int depth = 1; depth <= 65; depth++) {
        document = json_pack("{s:o}", "not", document);
        g_autoptr(Schema) schema = schema_compile(document, NULL);
        g_assert_cmpint(schema != NULL, ==, depth <= 64);
    }
}

static void test_many_unique_items(void)
{
    g_autoptr(json_t) document = parse("{'uniqueItems':true}");
    g_autoptr(Schema) schema = schema_compile(document, NULL);
    g_autoptr(json_t) items = json_array();
    for (int i = 0; i < 100000; i++)
        json_array_append_new(items, json_pack("{s:i}", "id", i));
    g_assert_true(schema_validate(schema, items, NULL));
    json_array_append_new(items, json_pack("{s:f}", "id", 7.0));
    g_assert_false(schema_validate(schema, items, NULL));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        g_test_add_data_func(cases[i].name, &cases[i], check);
    g_test_add_func("/schema/too-deep", test_too_deep);
    g_test_add_func("/schema/many-unique-items", test_many_unique_items);
    return g_test_run();
}
