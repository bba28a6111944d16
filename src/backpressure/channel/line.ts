import { AbortWatch } from '../../base/abort-watch.js';
import { type Linked, List } from '../../base/list.js';

export interface InLine<Member> extends Linked<Member> {
  readonly signal: AbortSignal | undefined;
  /** Hears why it has been taken out of the line unserved. */
  reject(reason: unknown): void;
}

/** Those who wait at one end of a channel, in order. Each leaves when its signal aborts. */
export class Line<Member extends InLine<Member>> {
  size = 0;
  private readonly members = new List<Member>();
  private readonly aborts = new AbortWatch<Member>((members, reason) => {
    for (const member of members) {
      this.leave(member);
      member.reject(reason);
    }
  });

  join(member: Member): void {
    this.members.push(member);
    this.size++;
    if (member.signal !== undefined) this.aborts.add(member.signal, member);
  }

  has(member: Member): boolean {
    return member.previous !== undefined || this.members.first === member;
  }

  /** Does nothing if `member` is not in the line. */
  leave(member: Member): void {
    if (!this.has(member)) return;
    this.members.remove(member);
    this.size--;
    if (member.signal !== undefined) this.aborts.delete(member.signal, member);
  }

  /** The line must not be empty. */
  shift(): Member {
    const member = this.members.first as Member;
    this.leave(member);
    return member;
  }
}
