// For each line {"schema", "values"}, prints what Ajv makes of the values.
const options = { strict: false, validateFormats: false, validateSchema: false };
const validators = {
  old: new (require("ajv"))(options),
  new: new (require("ajv/dist/2020"))(options),
};
for (const line of require("fs").readFileSync(0, "utf8").split("\n").filter(Boolean)) {
  const { schema, values } = JSON.parse(line);
  const validate = validators[schema.$schema.includes("draft-07") ? "old" : "new"].compile(schema);
  console.log(JSON.stringify({ valid: values.map((value) => validate(value)) }));
}
