import { gateway } from '../policy/gateway-schema.js';
import type { ConfigField } from './field.js';
import { PathVariables } from './path-variables.js';
import type { TextValue } from './text-value.js';

export type DraftUpstream = TextValue | { url: TextValue; weight: number };

/** These are a route's fields as a policy has them, in the order in which they are printed. */
export interface RouteFields {
  path?: string[] | undefined;
  method?: string[] | undefined;
  host?: string[] | undefined;
  /** The values are in a policy's own syntax, with `${NAME}` for a variable. */
  header?: Record<string, string[]> | undefined;
  upstream?: DraftUpstream[] | undefined;
  stripPrefix?: number | string[] | undefined;
  addPrefix?: string | undefined;
  preserveHost?: true | undefined;
  hideApiKey?: true | undefined;
  timeouts?: Partial<Record<'connect' | 'response' | 'idle', string | undefined>> | undefined;
  maxBody?: string | undefined;
}

/** Holds a route of the policy while the import builds it. */
export class DraftRoute {
  readonly name: string;
  readonly fields: RouteFields = {};
  /** Notes about the route point to this place in the imported file. */
  readonly field: ConfigField;
  /** `path` and `stripPrefix` are made from the first of these, and `addPrefix` from the second. */
  readonly pathVariables: PathVariables = new PathVariables();
  readonly prefixVariables: PathVariables = new PathVariables();
  /** The route answers 403 if there is any reason here. */
  readonly closedBecause = new Set<string>();
  /** If true, only known callers may pass. */
  needsCaller = false;
  /** If true, a rule limits who may pass. */
  isRestricted = false;
  /** If true, the route matches some requests that the original did not. */
  isWider = false;

  constructor(name: string, field: ConfigField) {
    this.name = name;
    this.field = field;
  }

  /** A route is guarded if it keeps anyone out on purpose. */
  get isGuarded(): boolean {
    return this.closedBecause.size > 0 || this.needsCaller || this.isRestricted;
  }

  /** `reason` is a sentence that starts in lower case. */
  close(reason: string): void {
    const concealed = this.conceal(reason);
    this.closedBecause.add(concealed);
    this.field.note(`Closed: ${concealed}`);
  }

  widen(what: string): void {
    this.isWider = true;
    this.field.note(`The route takes more requests than it did: ${this.conceal(what)}`);
  }

  /** Drops each field that a policy cannot express, and closes the route because of it. */
  dropInvalid(): void {
    const input = { routes: [{ ...this.fields, upstream: undefined, access: 'closed' }] };
    for (const { path, message } of gateway.safeParse(input).problems) {
      this.fields[path[2] as keyof RouteFields] = undefined;
      this.close(`its ${message.slice('routes[0].'.length)}.`);
    }
  }

  private conceal(message: string): string {
    return this.prefixVariables.conceal(this.pathVariables.conceal(message));
  }
}

/** Closes each route that has become wider, and so would take requests from a guarded route after it. */
export function closeShadowingRoutes(routes: readonly DraftRoute[]): void {
  const later: { route: DraftRoute; prefixes: string[] }[] = [];
  const byFoldedPath = new Map<string, { route: DraftRoute; path: string }>();
  for (const route of routes.toReversed()) {
    const paths = route.fields.path ?? ['/'];
    const prefixes = paths.map(literalPrefixOf);
    const overlaps = (prefix: string): boolean =>
      prefixes.some((own) => own.startsWith(prefix) || prefix.startsWith(own));
    // The original gateway treats /Admin and /admin as different paths, but a policy does not.
    const sameButForCase = paths
      .map((path) => byFoldedPath.get(path.toLowerCase()))
      .find((other) => other && !paths.includes(other.path));
    const shadowed =
      sameButForCase ?? (route.isWider ? later.find((other) => other.prefixes.some(overlaps)) : undefined);
    if (shadowed !== undefined)
      route.close(`it would take requests that the route ${shadowed.route.name} does not let by.`);
    if (!route.isGuarded) continue;
    later.push({ route, prefixes });
    for (const path of paths) byFoldedPath.set(path.toLowerCase(), { route, path });
  }
}

/** Returns the text with which every matching path starts. */
function literalPrefixOf(pattern: string): string {
  return pattern.toLowerCase().replace(/\/?[*:{].*$|\/$/s, '');
}
