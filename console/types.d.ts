// The types that the console's files share. Those of the API come from api-types.js.

import type { components, paths } from "./api";

type Json<T> = { content: { "application/json": T } };
type Present<T> = [NonNullable<T>] extends [never] ? unknown : NonNullable<T>;

declare global {
  type Api = components["schemas"];
  type Method = "get" | "post" | "put" | "patch" | "delete";
  type Route<M extends Method> = {
    [R in keyof paths]: paths[R][M] extends object ? R : never;
  }[keyof paths];

  /** The parameters of the path and of the query, together. */
  type Params<M extends Method, R extends keyof paths> = paths[R][M] extends {
    parameters: { path?: infer Path; query?: infer Query };
  }
    ? Present<Path> & Present<Query>
    : never;
  type Sent<M extends Method, R extends keyof paths> = paths[R][M] extends { requestBody: Json<infer T> }
    ? T
    : undefined;
  type Answer<M extends Method, R extends keyof paths> = paths[R][M] extends {
    responses: { 200: Json<infer T> } | { 201: Json<infer T> };
  }
    ? T
    : undefined;
  type Item<R extends keyof paths> = Answer<"get", R> extends { items: (infer T)[] } ? T : never;

  /** What can go into an element. A string is always text. */
  type Content = Node | string | number | false | null | undefined | Content[];
  type Attributes = Record<
    string,
    string | number | boolean | null | undefined | ((event: never) => unknown)
  >;
  /** What a form has, by the names of its fields. */
  type Values = Record<string, string>;
  type Column<T> = [heading: string, cell: (item: T) => Content, kind?: "number" | "actions" | "prose"];
  /** A page. It gets the parts of the address after its own name, and the query. */
  type View = (path: string[], query: URLSearchParams) => Promise<Content>;
}
