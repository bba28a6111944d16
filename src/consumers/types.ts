// The types that every broker's entry exports.
export type * from './api.js';
export type * from './lag/api.js';
