// These are the globals that Redis gives a script.

declare const KEYS: string[];
declare const ARGV: string[];

/** @noSelf */
declare const redis: { call<Reply = unknown>(this: void, ...args: (string | number)[]): Reply };

declare namespace struct {
  function pack(format: string, ...values: number[]): string;
  /** Returns the values, and then the position after them. Positions start at 1. */
  function unpack(format: string, data: string, position?: number): LuaMultiReturn<number[]>;
}

declare namespace string {
  function format(format: string, value: number): string;
  function byte(text: string, position: number): number;
  function char(code: number): string;
  function sub(text: string, from: number, to?: number): string;
}

declare namespace table {
  function concat(parts: string[], separator: string, from: number, to: number): string;
}

declare function setmetatable<Fields, Methods>(fields: Fields, metatable: { __index: Methods }): Fields & Methods;

declare function tonumber(text: string): number;
