-- Runs one of sysbench's own tests on tables in a schema. It rewrites the statements, because a
-- pooler passes no search_path, and without one they would reach someone else's sbtest1.
local schema, test = ":schema", ":test"

local function wrap(object, own)
   return setmetatable(own, {__index = function(_, method)
      return function(_, ...) return object[method](object, ...) end
   end})
end

local driver = sysbench.sql.driver
sysbench.sql.driver = function(...)
   local real = driver(...)
   return wrap(real, {connect = function()
      local connection, own = real:connect(), {}
      for _, method in ipairs({"query", "query_row", "prepare", "bulk_insert_init"}) do
         own[method] = function(_, sql)
            return connection[method](connection, (sql:gsub("sbtest%d+", schema .. ".%0")))
         end
      end
      return wrap(connection, own)
   end})
end

require(test)
