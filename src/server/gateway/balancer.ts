import type { Upstream } from './upstream.js';

interface Member {
  readonly upstream: Upstream;
  readonly weight: number;
  /** How far behind its share it is. */
  owed: number;
}

/** Gives a route's upstreams their turns by weight, spread evenly, and leaves out the dead ones. */
export class Balancer {
  private readonly members: readonly Member[];
  private readonly leaveOutMs: number;

  constructor(members: readonly Omit<Member, 'owed'>[], leaveOutMs: number) {
    this.members = members.map(({ upstream, weight }) => ({ upstream, weight, owed: 0 }));
    this.leaveOutMs = leaveOutMs;
  }

  /** One that is not in `tried`, if there is any. A dead one is better than none, since it may be back. */
  pick(tried: readonly Upstream[]): Upstream | undefined {
    const upstream = this.next(tried, this.leaveOutMs) ?? this.next(tried, 0);
    upstream?.chosen();
    return upstream;
  }

  private next(tried: readonly Upstream[], leaveOutMs: number): Upstream | undefined {
    let best: Member | undefined;
    let total = 0;
    for (const member of this.members) {
      if (member.upstream.isLeftOut(leaveOutMs) || tried.includes(member.upstream)) continue;
      member.owed += member.weight;
      total += member.weight;
      if (best === undefined || member.owed > best.owed) best = member;
    }
    if (best !== undefined) best.owed -= total;
    return best?.upstream;
  }
}
