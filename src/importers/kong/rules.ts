import type { Draft, Fields } from '../draft.js';
import { literal } from '../paths.js';
import type { Entity, KongRoute, Plugin } from './entities.js';
import type { Guards } from './guards.js';
import { type Limiting, readLimiting } from './limits.js';
import { append, Instances, isPersonal } from './precedence.js';
import type { Routes } from './routes.js';

/** One instance of a plugin, or several that differ only in their consumer. */
interface Instance extends Plugin {
  readonly limiting: Limiting;
  /** Whom it is for. Missing if it is for everyone. */
  readonly callers: string[] | undefined;
}

/** An instance's part of one route: all requests but those that more specific instances take. */
interface Share {
  readonly route: KongRoute;
  readonly takenBy: readonly Instance[];
}

/** Turns rate-limiting plugins into rules, so that of each plugin only the most specific instance counts a request. */
export class Limiters {
  private readonly routes: Routes;
  private readonly guards: Guards;
  private readonly draft: Draft;
  private readonly members = new Map<Entity, string[]>();
  private readonly inForce: Limiting[] = [];

  constructor(routes: Routes, guards: Guards, draft: Draft) {
    this.routes = routes;
    this.guards = guards;
    this.draft = draft;
    for (const [consumer, name] of guards.callers)
      for (const one of [consumer, ...consumer.groups]) append(this.members, one, name);
  }

  /** Takes all instances of one plugin. */
  add(plugins: readonly Plugin[]): void {
    const all = this.merge(plugins);
    const instances = new Instances(all.filter(({ callers }) => callers?.length !== 0));
    const shares = new Map<Instance, Share[]>();
    for (const route of this.routes.keys()) {
      const fitting = instances
        .on(route)
        .filter(({ instance }) => !isPersonal(instance) || this.guards.keyed.has(route));
      let takenBy: Instance[] = [];
      for (const [index, { instance, rank }] of fitting.entries()) {
        // Consumers of one rank are different ones, and take nothing from each other.
        if (!instance.consumer || rank !== fitting[index - 1]?.rank)
          takenBy = fitting.slice(0, index).map((one) => one.instance);
        append(shares, instance, { route, takenBy });
        if (!isPersonal(instance)) break;
      }
    }
    const namespaces = new Set<string | undefined>();
    for (const instance of all) {
      const own = shares.get(instance);
      const namespace = instance.config.get('namespace').text();
      if (namespace !== undefined && namespaces.has(namespace) && !isPersonal(instance)) {
        instance.field.note(`Plugins share the namespace ${namespace}. The policy counts each apart.`);
      }
      namespaces.add(namespace);
      if (own !== undefined) this.addRules(instance, own);
      else if (isPersonal(instance))
        instance.field.note('Not carried over: a limit for consumers whom no route knows by an API key.');
      else
        instance.field.note('Left out: a limit that applies to no route, or that a more specific one always replaces.');
    }
  }

  /** Sets what a policy has once for all rules. */
  finish(): void {
    const hiding = this.inForce.filter(({ hidesHeaders }) => hidesHeaders).length;
    if (this.inForce.length > 0) this.draft.settings.headers = hiding === this.inForce.length ? 'none' : 'draft-6';
  }

  private merge(plugins: readonly Plugin[]): Instance[] {
    const merged: Instance[] = [];
    const alike = new Map<unknown, Map<string, Instance>>();
    // Of a consumer's groups, Kong takes the first by name.
    for (const plugin of plugins.toSorted((a, b) => (a.group?.name ?? '').localeCompare(b.group?.name ?? '', 'en'))) {
      const { consumer, group, route, service } = plugin;
      const limiting = readLimiting(plugin);
      const who = consumer ?? group;
      const callers = who && [...(this.members.get(who) ?? [])];
      const peers = alike.get(route ?? service) ?? new Map<string, Instance>();
      const likeness = JSON.stringify([limiting, service?.name]);
      const twin = consumer && peers.get(likeness);
      if (twin !== undefined && callers?.length) twin.callers?.push(...callers);
      else merged.push({ ...plugin, limiting, callers });
      if (consumer && !twin && callers?.length)
        alike.set(route ?? service, peers.set(likeness, merged.at(-1) as Instance));
    }
    return merged;
  }

  /** One rule for each set of routes that share their counters. */
  private addRules(instance: Instance, shares: readonly Share[]): void {
    const { by, subject, limits, failsOpen } = instance.limiting;
    this.chooseStore(instance);
    const sets = new Map<unknown, Share[]>();
    for (const share of shares) {
      const { route } = share;
      append(
        sets,
        by === 'service' ? route.service : by === 'route' ? route : String(this.keyOn(route, instance)),
        share,
      );
    }
    const names = Object.keys(limits);
    const counting = {
      ...(names.length === 1 ? limits[names[0] as string] : { limits }),
      // The advanced plugin counts on by itself while Redis is away, which is the policy's default.
      onStoreFailure:
        instance.limiting.store && instance.name === 'rate-limiting' ? (failsOpen ? 'allow' : 'deny') : undefined,
    };
    for (const set of sets.values()) {
      const { route } = set[0] as Share;
      const key = this.keyOn(route, instance);
      const part = by === 'service' ? route.service?.name : by === 'route' ? route.name : `by-${key[0]}`;
      const name = sets.size === 1 ? nameOf(instance) : `${nameOf(instance)}-${part}`;
      const routes = set.flatMap((share) => this.routes.get(share.route) ?? []);
      const except = this.exceptions(instance, set);
      const match = (more: Fields[], path?: string): Fields => ({
        path,
        caller: instance.callers,
        ...this.draft.on(routes, [...except, ...more]),
      });
      // Kong counts the one path all together, and any other by address.
      const path = by === 'path' ? literal(subject as string) : undefined;
      if (path !== undefined)
        this.draft.addRule(`${name}-path`, { match: match([], path), key: 'global', ...counting });
      this.draft.addRule(name, { match: match(path === undefined ? [] : [{ path }]), key, ...counting });
    }
  }

  private keyOn(route: KongRoute, { limiting: { by, subject }, group, field }: Instance): string[] {
    if (by === 'header') return [`header:${subject}`];
    if (by === 'ip' || by === 'path') return ['ip'];
    if (by === 'service' || by === 'route' || (by === 'consumer-group' && group)) return ['global'];
    if (!this.guards.keyed.has(route)) return this.draft.keys.unnamed() ?? ['ip'];
    if (by !== 'consumer')
      field.note(`Kong counts by ${by}. The policy counts by consumer, with all of its keys together.`);
    return ['caller'];
  }

  /** The callers that more specific instances take, with the routes on which they do. */
  private exceptions({ callers }: Instance, shares: readonly Share[]): Fields[] {
    const taken = new Map<Instance, KongRoute[]>();
    for (const { route, takenBy } of shares) for (const other of takenBy) append(taken, other, route);
    const own = callers && new Set(callers);
    const everywhere: string[][] = [];
    const somewhere: Fields[] = [];
    for (const [other, routes] of taken) {
      const caller = (other.callers ?? []).filter((name) => own?.has(name) ?? true);
      if (routes.length === shares.length) everywhere.push(caller);
      else if (caller.length > 0) {
        somewhere.push({
          route: routes.flatMap((route) => this.routes.get(route) ?? []).map(({ name }) => name),
          caller: this.draft.shared(caller),
        });
      }
    }
    const caller = [...new Set(everywhere.flat())];
    return [...(caller.length > 0 ? [{ caller: this.draft.shared(caller) }] : []), ...somewhere];
  }

  private chooseStore({ limiting, field }: Instance): void {
    const [first = limiting] = this.inForce;
    this.inForce.push(limiting);
    this.draft.store ??= limiting.store;
    if (JSON.stringify(limiting.store) !== JSON.stringify(first.store)) {
      field.note('Plugins count in different places. A policy has one store, so all use the first Redis.');
    }
    if (limiting.hidesHeaders !== first.hidesHeaders)
      field.note('Only some plugins hide their headers. The policy sends them for all.');
  }
}

function nameOf({ consumer, group, route, service, callers, name }: Instance): string {
  const who = consumer && (callers?.length ?? 0) > 1 ? `${consumer.name}-and-others` : (consumer ?? group)?.name;
  const parts = [(route ?? service)?.name, who].filter((part) => part !== undefined);
  return parts.length === 0 ? name : parts.join('-');
}
