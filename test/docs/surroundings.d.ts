// The reader's own things, which the manual's code uses without showing them.
declare const database: { query(sql: string): Promise<unknown[]>; ping(): Promise<void> };
declare const sdk: { getInvoice(id: string): Promise<unknown> };
declare const id: string;
declare function handle(job: string): Promise<void>;
declare function complete(prompt: string): Promise<{ text: string; tokens: number }>;
