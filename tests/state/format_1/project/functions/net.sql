FUNCTION (arguments (gross integer), returns integer);
gross - 1
