"""A seeded population of bridges under the wide conditions of docs/how-to/simulation.md.

The truth is solved here, with no code or constant of the product's simulator or estimator.

    bridge = Bridge.draw(3)                      # forms, as_built, mechanics, sensors
    loads = Loads.draw(bridge, minutes=10)       # vehicles, environment
    response = loads.response(bridge, *extra)    # `extra` are more `response.Action`s
    readings = bridge.read(response, loads)      # one `Reading` for each column, which a test may spoil
    write_site(bridge, folder), write_record(folder, loads, response, readings)

`cache.Cache` does all of that once for a seed, and keeps the result.
"""

FIRST_FINAL_SEED = 2000  # seeds from here up are for the final figures, and never for development
