openapi: 3.1.0
info:
  title: Headgate JSON API
  version: "1"
  description: Charges the rules of a Headgate policy. A denial is an answer like any other, with status 200.
  license: { name: MIT, identifier: MIT }
servers:
  - url: http://127.0.0.1:8084
security:
  - {}
  - token: []

paths:
  /v1/take:
    post:
      operationId: take
      summary: Charges every limit of the rules, or none
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Ask" }
            example: { rule: search, key: "user:42" }
      responses:
        "200":
          description: Allowed or denied.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Decision", unevaluatedProperties: false }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "415": { $ref: "#/components/responses/NotJson" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/reserve:
    post:
      operationId: reserve
      summary: Charges like take, and returns a reservation to settle later
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Ask" }
            example: { rule: llm, key: acme, cost: { tokens: 3000 } }
      responses:
        "200":
          description: Allowed or denied.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Reservation", unevaluatedProperties: false }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "415": { $ref: "#/components/responses/NotJson" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/settle:
    post:
      operationId: settle
      summary: Frees a reservation's slots and sets its real cost. Only the first call counts
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Settle" }
      responses:
        "200":
          description: Settled by this call.
          content:
            application/json:
              schema:
                type: object
                required: [settled]
                additionalProperties: false
                properties:
                  settled: { type: boolean, const: true }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "410": { $ref: "#/components/responses/Gone" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "415": { $ref: "#/components/responses/NotJson" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/renew:
    post:
      operationId: renew
      summary: Gives a reservation's slots their ttl again
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [reservation]
              additionalProperties: false
              properties:
                reservation: { type: string }
      responses:
        "200":
          description: Renewed.
          content:
            application/json:
              schema:
                type: object
                required: [renewWithinMs]
                additionalProperties: false
                properties:
                  renewWithinMs: { $ref: "#/components/schemas/RenewWithinMs" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "410": { $ref: "#/components/responses/Gone" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "415": { $ref: "#/components/responses/NotJson" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/usage:
    post:
      operationId: usage
      summary: Returns a known caller's usage of each of its quotas
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                caller: { type: [string, "null"], description: A name in the policy's callers. }
                apiKey: { type: [string, "null"], description: "In place of caller, the API key that the client sent." }
      responses:
        "200":
          description: The current periods.
          content:
            application/json:
              schema:
                type: object
                required: [caller, tier, quotas]
                properties:
                  caller: { type: string }
                  tier: { type: [string, "null"] }
                  quotas:
                    type: array
                    items:
                      type: object
                      required: [rule, limit, from, to, allowance, used, remaining, overage]
                      properties:
                        rule: { type: string }
                        limit: { type: string }
                        from: { type: string, description: The period's start in ISO 8601. }
                        to: { type: string }
                        allowance: { type: [number, "null"], description: Null if unlimited. }
                        used: { type: number }
                        remaining: { type: [integer, "null"] }
                        overage: { type: number }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "404": { description: The key is no known caller's. }
        "413": { $ref: "#/components/responses/TooLarge" }
        "415": { $ref: "#/components/responses/NotJson" }
        "503": { $ref: "#/components/responses/Unavailable" }

components:
  securitySchemes:
    token: { type: http, scheme: bearer, description: "The policy's api.token, if it has one." }

  schemas:
    Ask:
      type: object
      required: [rule]
      additionalProperties: false
      properties:
        rule:
          description: A rule's name, or several.
          oneOf:
            - { type: string, minLength: 1 }
            - { type: array, items: { type: string, minLength: 1 }, minItems: 1, maxItems: 32 }
        key:
          description: What to count by, for every limit or by limit.
          oneOf:
            - { $ref: "#/components/schemas/Key" }
            - { type: object, additionalProperties: { $ref: "#/components/schemas/Key" } }
            - { type: "null" }
        caller: { type: [string, "null"], description: A name in the policy's callers. }
        apiKey: { type: [string, "null"], description: "In place of caller, the API key that the client sent." }
        tier: { type: [string, "null"], description: "Default: the caller's, or the rule's defaultTier." }
        cost: { $ref: "#/components/schemas/Cost" }

    Settle:
      type: object
      required: [reservation]
      additionalProperties: false
      properties:
        reservation: { type: string }
        cost: { $ref: "#/components/schemas/Cost" }
        status: { type: [integer, "null"], minimum: 100, maximum: 599, description: For limits with chargeOn. }

    Key:
      description: One value, or one for each part of a key that is a list.
      oneOf:
        - { $ref: "#/components/schemas/KeyPart" }
        - { type: array, items: { $ref: "#/components/schemas/KeyPart" } }
    KeyPart: { type: [string, integer], minLength: 1 }

    Cost:
      description: For every limit, or by limit. Limits that are not named keep the rule's cost, or what was reserved.
      oneOf:
        - { type: number, minimum: 0 }
        - { type: object, additionalProperties: { type: number, minimum: 0 } }
        - { type: "null" }

    Decision:
      type: object
      required:
        [
          allowed,
          reason,
          caller,
          tier,
          rule,
          limitName,
          limit,
          remaining,
          resetMs,
          retryAfterMs,
          degraded,
          overage,
          headers,
        ]
      properties:
        allowed: { type: boolean }
        reason:
          type: [string, "null"]
          enum:
            - rate-limited
            - quota-exceeded
            - too-many-concurrent
            - banned
            - cost-too-high
            - store-unavailable
            - unknown-caller
            - forbidden
            - lookup-unavailable
            - null
        caller: { type: [string, "null"], description: The name of the known caller. }
        tier: { type: [string, "null"], description: That caller's tier. }
        rule: { type: [string, "null"], description: The rule that limitName belongs to. }
        limitName:
          type: [string, "null"]
          description: The limit with the longest wait, or with the fewest such calls left. Null if none counted.
        limit: { type: [number, "null"], description: Null if there is none. }
        remaining: { type: [integer, "null"], description: The whole units that could be taken now. Null if unlimited. }
        resetMs: { type: integer, description: The time until the whole limit is available again. }
        retryAfterMs: { type: [integer, "null"], description: 0 if allowed. Null if no wait helps. }
        degraded: { type: boolean, description: The shared store was not reached. }
        overage: { type: boolean, description: The call passed beyond a quota's allowance. }
        headers:
          type: object
          additionalProperties: { type: string }
          description: The rate-limit headers for the service's own response.

    Reservation:
      allOf:
        - { $ref: "#/components/schemas/Decision" }
        - type: object
          required: [reservation, renewWithinMs]
          properties:
            reservation: { type: [string, "null"], description: For settle and renew. Null on a denial. }
            renewWithinMs: { $ref: "#/components/schemas/RenewWithinMs" }

    RenewWithinMs: { type: [number, "null"], description: How long the slots last from now. Null if there are none. }

    Error:
      type: object
      required: [error, message]
      additionalProperties: false
      properties:
        error:
          type: string
          enum:
            - bad_request
            - unauthorized
            - reservation_gone
            - slots_expired
            - body_too_large
            - unsupported_media_type
            - store_unavailable
            - overloaded
        message: { type: string }

  responses:
    BadRequest:
      description: The call is malformed, or does not fit its rules. Nothing has changed.
      content: { application/json: { schema: { $ref: "#/components/schemas/Error" } } }
    Unauthorized:
      description: The token is missing or wrong.
      content: { application/json: { schema: { $ref: "#/components/schemas/Error" } } }
    Gone:
      description: The reservation is settled, expired or unknown (reservation_gone), or its slots are lost (slots_expired).
      content: { application/json: { schema: { $ref: "#/components/schemas/Error" } } }
    TooLarge:
      description: The body is larger than 64 KiB.
      content: { application/json: { schema: { $ref: "#/components/schemas/Error" } } }
    NotJson:
      description: The Content-Type is not application/json.
      content: { application/json: { schema: { $ref: "#/components/schemas/Error" } } }
    Unavailable:
      description: The store is unreachable, or this instance is stopping. The same call may be sent again.
      content: { application/json: { schema: { $ref: "#/components/schemas/Error" } } }
