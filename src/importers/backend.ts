import type { DraftUpstream } from './draft-route.js';
import type { ConfigField } from './field.js';
import { DeferredText, knownText, type TextValue, variable, variablesIn } from './text-value.js';

/** A backend is where a route's requests go. */
export interface RouteBackend {
  readonly targets: DraftUpstream[];
  /** This path is put before the request's own. */
  readonly base: string;
  /** This is set if variables went into `base`. */
  readonly baseFrom?: { readonly field: ConfigField; readonly text: DeferredText } | undefined;
}

/** Returns `undefined` unless the setting is an http or https URL that can be known now. */
export function backendOf(field: ConfigField, setting: TextValue | undefined): RouteBackend | undefined {
  const text = knownText(setting)?.trim() ?? '';
  const url = /^https?:\/\//i.test(text) && URL.canParse(text) ? new URL(text) : undefined;
  if (url === undefined) return undefined;
  if (url.username + url.password + url.search !== '')
    field.note("Not carried over: the user, password or query in an upstream's URL.");
  const origin = originOf(setting as TextValue, url);
  if (!(setting instanceof DeferredText)) return { targets: [origin], base: url.pathname };
  // A password with a slash in it is read as a port and a path.
  if (url.username === '' && /^[^?]*@/.test(url.pathname + url.hash) && !setting.written.includes('/@'))
    return undefined;
  if (typeof origin === 'string')
    field.note("An upstream's scheme, host and port are filled in now, and not when the policy is read.");
  return { targets: [origin], base: url.pathname, baseFrom: { field, text: pathOf(field, setting, url.pathname) } };
}

/** The origin stays a variable if one variable makes up all of it. */
function originOf(setting: TextValue, { origin }: URL): TextValue {
  const source = setting instanceof DeferredText ? setting.source : undefined;
  const [, name, fallback] = /^\$\{(\w+):-([^}]*)\}(?:\/|$)/.exec(source ?? '') ?? [];
  return name !== undefined && fallback === origin ? variable('', name, origin) : origin;
}

/** Keeps the variables that went into a URL's path. One that holds more than the path gives way to a new one. */
function pathOf(
  field: ConfigField,
  { written, fix, source, value = '', variables }: DeferredText,
  path: string,
): DeferredText {
  const inPath = variables.flatMap((one) => {
    if (path.includes(one.value)) return one;
    if (!one.isFromEnvironment || !one.value.includes('/')) return [];
    const [name] = variablesIn(one.source);
    const own = /^(?:\w+:\/\/)?[^/]*([^?#]*)/.exec(one.value)?.[1] ?? '';
    if (own.length > 1) field.note(`The path in ${name} may be a secret, so the policy reads it from ${name}_PATH.`);
    return own.length > 1 ? variable('', `${name}_PATH`, undefined, own).variables : [];
  });
  return new DeferredText(written, fix, source, value, inPath);
}
