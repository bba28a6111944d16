import { readKeyPart } from '../rules/keys/parts.js';
import { ANY } from '../rules/match/matcher.js';
import { readHttpUrl } from '../rules/schema/http-url.js';
import type { RouteBackend } from './backend.js';
import { closeShadowingRoutes, DraftRoute } from './draft-route.js';
import type { ConfigField } from './field.js';
import { NamedOption } from './named-option.js';
import type { ImportNotes } from './notes.js';
import { holdsPlaceholder, variableIn } from './placeholders.js';
import { CommentedValue } from './print.js';
import {
  DeferredText,
  keyVariableFor,
  literalTextOf,
  policyText,
  type TextValue,
  variable,
  variableName,
} from './text-value.js';
import { UniqueNames } from './unique-names.js';

export interface ImportOptions {
  /** Each is `[NAME=]URL`. A named URL replaces the file's, and an unnamed one serves whatever has no address. */
  upstream?: string | readonly string[] | undefined;
  /** Each is `[NAME=]KEY`, and says what to count by where the file leaves that to code. Commas separate parts. */
  key?: string | readonly string[] | undefined;
}

/** Printing drops undefined and empty values from a part of a policy, and unwraps lists of one item. */
export type PolicyPart = Record<string, unknown>;

/** Collects the routes, rules and callers of the policy while the import builds it. */
export class PolicyDraft {
  /** The routes are in the order in which they are tried. */
  readonly routes: DraftRoute[] = [];
  readonly settings: PolicyPart = {};
  readonly keys: NamedOption<string[]>;
  store: PolicyPart | undefined = undefined;
  listen: string | undefined = undefined;
  private readonly upstreams: NamedOption<URL>;
  private readonly notes: ImportNotes;
  private readonly rules: PolicyPart[] = [];
  private readonly callers = new Map<string, PolicyPart>();
  private readonly lists = new Map<string, readonly string[]>();
  private readonly names = {
    routes: new UniqueNames(),
    rules: new UniqueNames(),
    callers: new UniqueNames(),
    variables: new UniqueNames(),
  };

  constructor({ upstream = [], key = [] }: ImportOptions, notes: ImportNotes) {
    this.notes = notes;
    this.upstreams = new NamedOption('--upstream', upstream, (field, text) =>
      readHttpUrl(field, text, 'http://127.0.0.1:3000'),
    );
    this.keys = new NamedOption('--key', key, (field, text) =>
      text.split(',').map((part) => {
        const { source, name } = readKeyPart(field, part);
        return name === '' ? source : `${source}:${name}`;
      }),
    );
  }

  addRoute(name: string, field: ConfigField): DraftRoute {
    const route = new DraftRoute(this.names.routes.take(name), field);
    this.routes.push(route);
    return route;
  }

  addRule(name: string, fields: PolicyPart): void {
    this.rules.push({ name: this.names.rules.take(name), ...fields });
  }

  /** Returns the caller's unique name, by which rules must refer to it. */
  addCaller(name: string, keys: readonly ConfigField[], fields: PolicyPart = {}): string {
    const unique = this.names.callers.take(name);
    this.callers.set(unique, { apiKeys: keys.flatMap((key) => this.readApiKey(key, unique)), ...fields });
    return unique;
  }

  /** Returns the same array for equal lists, so that a long list is printed once and then aliased. */
  internList(names: readonly string[]): readonly string[] {
    const text = names.join(' ');
    if (!this.lists.has(text)) this.lists.set(text, names);
    return this.lists.get(text) as readonly string[];
  }

  /** Returns the shortest `match` that covers exactly these routes. All routes must have been added by now. */
  matchRoutes(routes: Iterable<DraftRoute>, except: readonly PolicyPart[] = []): PolicyPart {
    const chosen = new Set(routes);
    const namesOf = (some: DraftRoute[]): string[] => some.map(({ name }) => name);
    const leftOut = this.routes.length - chosen.size;
    if (chosen.size === 1 || leftOut >= chosen.size / 2) return { route: namesOf([...chosen]), except };
    const others = leftOut === 0 ? [] : [{ route: namesOf(this.routes.filter((route) => !chosen.has(route))) }];
    return { route: ANY, except: [...others, ...except] };
  }

  /**
   * Sets a route's upstream from `--upstream` for one of `names`, or else from the file. With neither, it closes the
   * route. Returns the path to put before the request's own.
   */
  setUpstream(route: DraftRoute, names: readonly (string | undefined)[], own: RouteBackend | undefined): string {
    const given = this.upstreams.named(names) ?? (own?.targets.length ? undefined : this.upstreams.unnamed());
    route.fields.upstream = given ? [given.origin] : own?.targets;
    if (!route.fields.upstream?.length) {
      const name = names.find((candidate) => candidate !== undefined);
      route.close(`the file does not say where to send its requests. Give --upstream ${name ? `${name}=` : ''}URL.`);
    }
    if (given !== undefined && given.pathname !== '/') return given.pathname;
    if (own?.baseFrom !== undefined) route.prefixVariables.add(own.baseFrom.field, [own.baseFrom.text]);
    return own?.base ?? '';
  }

  /** Returns the whole policy. */
  finish(): PolicyPart {
    this.upstreams.checkUsed(this.notes);
    this.keys.checkUsed(this.notes);
    for (const route of this.routes) {
      route.dropInvalid();
      const headerValues = Object.values(route.fields.header ?? {}).flat();
      for (const value of headerValues) route.field.noteVariables(value);
      if (headerValues.map(literalTextOf).some(holdsPlaceholder))
        route.close('a header must match a placeholder, which anybody could send. Put the real value in its place.');
    }
    closeShadowingRoutes(this.routes);
    const keys = this.rules.flatMap(({ key }) => key ?? []).map(String);
    const needsCallers = keys.includes('caller') || this.routes.some(({ needsCaller }) => needsCaller);
    if (needsCallers && this.callers.size === 0) this.notes.add(0, 'The file has no API keys: add them under callers.');
    if (keys.some((key) => key.startsWith('jwt:')) && this.settings.jwt === undefined) {
      this.settings.jwt = { jwksUrl: variable('', 'JWKS_URL') };
      this.notes.add(0, 'The file does not say how to verify tokens: set JWKS_URL, or change the jwt section.');
    }
    if (this.rules.length === 0)
      this.notes.add(0, 'No limit in the file applies to any request, so the policy has none.');
    return {
      store: this.store,
      ...this.settings,
      callers: needsCallers || this.callers.size > 0 ? this.callers : undefined,
      rules: this.rules,
      gateway: { listen: this.listen, routes: this.routes.map(fieldsOf) },
    };
  }

  /**
   * A key that the file does not spell out becomes an optional variable, so the policy still loads without it and the
   * caller is just unknown. Any default is dropped, since a deployment may have replaced it.
   */
  private readApiKey(field: ConfigField, caller: string): TextValue[] {
    const key = field.setting();
    if (typeof key === 'string' && !holdsPlaceholder(key)) {
      if (/^[!-~]([ -~]*[!-~])?$/.test(key)) return [key];
      field.note('Not carried over: an API key that is not printable ASCII. Add it under callers.');
      return [];
    }
    const named = variableIn(key instanceof DeferredText ? (key.source ?? '') : (key ?? ''));
    const name = named ?? variableName(this.names.variables.take(keyVariableFor(caller)));
    field.note(`An API key is read from the variable ${name}, and admits nobody until that is set.`);
    return [variable('', name, '')];
  }
}

function fieldsOf({
  name,
  fields,
  closedBecause,
  needsCaller,
  pathVariables,
  prefixVariables,
}: DraftRoute): PolicyPart {
  const { path, method, host, header = {}, upstream, stripPrefix, addPrefix, ...others } = fields;
  const restore = (paths: string[] | undefined): TextValue[] | undefined =>
    paths?.map((one) => pathVariables.restore(one));
  const advice = needsCaller ? ['It also needs an API key, so open it with access: callers.'] : [];
  const reasons = [...[...closedBecause].map((reason) => `Closed: ${reason}`), ...advice];
  const access = closedBecause.size > 0 ? new CommentedValue('closed', reasons) : needsCaller ? 'callers' : undefined;
  return {
    name,
    path: restore(path),
    method,
    host,
    header: Object.fromEntries(Object.entries(header).map(([one, values]) => [one, values.map(policyText)])),
    access,
    upstream,
    stripPrefix: typeof stripPrefix === 'number' ? stripPrefix : restore(stripPrefix),
    addPrefix: addPrefix && prefixVariables.restore(addPrefix),
    ...others,
  };
}
