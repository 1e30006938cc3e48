const OVERRIDE_HEADER = /^x[-_.](?:http[-_.]method(?:[-_.]override)?|method[-_.]override)$/i;
// PHP reads `.method` as `_method` and skips leading spaces; Google's APIs take `$httpMethod`, Salesforce `_HttpMethod`.
const OVERRIDE_PARAMETER =
  /^\s*(?:[_.]method|[_.$]http[-_]?method|x[-_.]http[-_.]method(?:[-_.]override)?|x[-_.]method[-_.]override)(?:$|[[\0])/i;
const MAY_NAME_METHOD = /method|%/i;

/**
 * The methods that a request's headers or query ask the server to act on, in upper case.
 * `headers` is flat: name, value, name, value.
 */
export function methodOverrides(headers: readonly string[], path: string): string[] | undefined {
  let values: string[] | undefined;
  for (let at = 0; at < headers.length; at += 2) {
    const name = headers[at] as string;
    if (name.length < "x-http-method".length || !OVERRIDE_HEADER.test(name)) continue;
    values ??= [];
    values.push(headers[at + 1] ?? "");
  }
  const query = path.indexOf("?");
  if (query !== -1 && MAY_NAME_METHOD.test(path)) {
    // Some servers also split a query at `;`.
    for (const [name, value] of new URLSearchParams(path.slice(query).replaceAll(";", "&"))) {
      if (!OVERRIDE_PARAMETER.test(name)) continue;
      values ??= [];
      values.push(value);
    }
  }
  const methods = values?.flatMap((value) => value.toUpperCase().match(/[^\s,]+/g) ?? []);
  return methods?.length ? [...new Set(methods)] : undefined;
}
