<job>
  <executable>/usr/bin/wc</executable>
  <argument>-w</argument>
  <argument>words.txt</argument>
  <stdout>count.txt</stdout>
  <maxMemory>200</maxMemory>
</job>
